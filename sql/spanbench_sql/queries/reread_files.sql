-- Which files are read again most, and what does that cost?
SELECT file, count(*) AS runs, sum(read_count - 1) AS repeat_reads, total(repeat_chars) AS repeat_chars
FROM file_reads
WHERE read_count > 1
GROUP BY file
ORDER BY repeat_reads DESC, file
LIMIT 20
