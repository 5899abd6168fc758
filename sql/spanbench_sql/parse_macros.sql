-- What parsing a line needs. The cache holds a span's attributes as a list of keys and a list of texts.
CREATE MACRO attribute(keys, texts, key) AS texts[list_position(keys, key)];
-- An OTLP array as a plain JSON one.
CREATE MACRO plain_value(text) AS CASE
    WHEN starts_with(text, '{"values":[{"') THEN coalesce(try(to_json(json_extract_string(text, '$.values[*].*'))::VARCHAR), text)
    WHEN text = '{"values":[]}' THEN '[]'
    ELSE text
END;
