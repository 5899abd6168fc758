CREATE TABLE accounts AS SELECT n AS id, 'account ' || n AS name FROM generate_series(1, 10) n;
CREATE TABLE entries (id serial PRIMARY KEY, account int, cents int, at timestamptz DEFAULT now());
INSERT INTO entries (account, cents) SELECT n % 10 + 1, n * 100 FROM generate_series(1, 200) n;
