-- ------------------------------
-- In the layout of a SurrealDB export; it's cut down by hand.
-- ------------------------------

OPTION IMPORT;

DEFINE ACCESS account ON DATABASE TYPE RECORD SIGNIN (SELECT * FROM user WHERE email = $email) WITH JWT ALGORITHM HS512 KEY '[REDACTED]' WITH ISSUER KEY '[REDACTED]' DURATION FOR TOKEN 1h, FOR SESSION 1d;

DEFINE PARAM $rate VALUE { a: 1.5dec, b: [1, user] } PERMISSIONS FULL;

DEFINE FUNCTION fn::half($n: number, $o: none | int) -> number { LET $x = $n / 2; IF $x > 3 { RETURN $x } ELSE { RETURN $x / 1 }; } PERMISSIONS FULL;

DEFINE TABLE `odd table` TYPE ANY SCHEMALESS PERMISSIONS NONE;

INSERT [ { id: `odd table`:`a;b`, text: "it's \"q\"; \\ -- x", kinds: [2f, 1.5dec, 1y2w, b"6162", u'018f2c3e-0000-7000-8000-000000000001', user:ann, 1..5], of: user, deep: [{ of: `odd table` }, pair:[user, 1]] } ];

DEFINE TABLE user TYPE NORMAL SCHEMAFULL COMMENT 'people; all' PERMISSIONS FOR select, update WHERE id = $auth, FOR create, delete NONE;

DEFINE FIELD OVERWRITE email ON user TYPE string ASSERT $value = /^[^;'"]+@.+$/ PERMISSIONS FULL;
DEFINE FIELD OVERWRITE seen ON user TYPE datetime VALUE time::now() PERMISSIONS FULL;

DEFINE INDEX by_email ON user FIELDS email UNIQUE;

INSERT [ { email: 'a@example.com', id: user:ann, seen: d'2020-01-01T00:00:00Z' } ];
