SELECT * FROM secrets_of(1)
SELECT * FROM secrets_of(2)
SELECT * FROM secrets_of(3)
SELECT * FROM secrets_of(4)
SELECT count_secrets(1)
SELECT count_secrets(3)
SELECT first_secret(1)
SELECT first_secret(3)
SELECT ignoring(require_team(1))
SELECT id, lenient(code) FROM notes
SELECT lenient((1 / (id - 1))::text) FROM notes
SELECT id, progress(code) FROM notes
SELECT only_team()
SELECT peek()
SELECT too_early('x')
SELECT id FROM notes WHERE is_in(team)
SELECT id, team_or_zero FROM notes, teams_or_zero(code) team_or_zero
SELECT id, score(team) FROM notes
SELECT score(0) AS low, score(2) AS high
SELECT * FROM notes_of(NULL)
SELECT * FROM notes_of(1)
SELECT * FROM notes_of(3)
SELECT * FROM notes_of(9)
SELECT * FROM files
SELECT shadowing(1)
SELECT note_as_json(1) AS there, note_as_json(6) AS missing
SELECT id FROM notes WHERE hash = encode(digest('key', 'sha256'), 'hex')
SELECT encode(digest(code, 'MD5'), 'hex') AS short, encode(digest(code::bytea, 'sha512'), 'hex') AS long FROM notes
SELECT id::digit, NULL::positive FROM notes
SELECT (id - 1)::digit FROM notes
SELECT NULL::digit
SELECT positive(0)
SELECT '{1,2}'::positive[] AS good, NULL::positive[] AS none
SELECT '{1,0}'::positive[]
SELECT twice(4), lowered(2)
SELECT twice(0)
SELECT twice(5)
SELECT lowered(1)
