-- The first run. A restart then moved what it wrote from RocksDB's log into table files.
DEFINE USER admin ON ROOT PASSWORD 'admin-password' ROLES OWNER COMMENT 'at the root';
DEFINE USER editor ON NAMESPACE PASSWORD 'editor-password' ROLES EDITOR;
DEFINE USER reader ON DATABASE PASSWORD 'reader-password' ROLES VIEWER DURATION FOR TOKEN 50y, FOR SESSION 12h;
DEFINE ACCESS account ON DATABASE TYPE RECORD WITH JWT ALGORITHM HS256 KEY 'a-key-for-tests-only-0123456789abcdef';
DEFINE ACCESS member ON DATABASE TYPE RECORD
    SIGNUP (CREATE user SET email = $email, password = crypto::argon2::generate($password))
    SIGNIN (SELECT * FROM user WHERE email = $email AND crypto::argon2::compare(password, $password))
    AUTHENTICATE { IF $auth.blocked { THROW 'Blocked' }; RETURN $auth; }
    DURATION FOR TOKEN 50y, FOR SESSION 12h;
DEFINE ACCESS partner ON DATABASE TYPE RECORD WITH JWT URL 'https://auth.example/jwks.json';
DEFINE ACCESS service ON NAMESPACE TYPE JWT ALGORITHM HS512 KEY 'another-key-for-tests-only-0123456789';

DEFINE PARAM $least VALUE 2;
DEFINE PARAM $hidden VALUE { codes: [1, 2] } PERMISSIONS WHERE $auth = user:ada COMMENT 'for one user';
DEFINE FUNCTION fn::double($n: int) -> int { RETURN $n * 2 };
DEFINE FUNCTION fn::shown($row: object) { RETURN $row.level >= $least } PERMISSIONS FULL;
DEFINE FUNCTION fn::sum($list: array<int>, $from: option<int>) {
    LET $all = array::concat($list, [$from ?? 0]);
    FOR $n IN $all { IF $n < 0 { THROW 'Negative' } };
    RETURN math::sum($all);
} PERMISSIONS NONE;
-- Variables that nothing defines, and comparisons that stand alone as statements.
DEFINE FUNCTION fn::greeting() { RETURN $salutation ?? 'hello' };
DEFINE FUNCTION fn::is_one($n: int) { $n = 2; $n = 1 };

DEFINE TABLE doc SCHEMAFULL COMMENT 'every clause' PERMISSIONS
    FOR select WHERE tenant = $token.tenant AND fn::shown($this)
    FOR create, update WHERE $auth != NONE AND $access = 'account' AND $session.db = 'app'
    FOR delete WHERE tenant IN (SELECT VALUE tenant FROM user WHERE id = $auth) OR $undefined = true;
DEFINE FIELD tenant ON doc TYPE string READONLY;
DEFINE FIELD level ON doc TYPE int DEFAULT $least ASSERT $value >= 0;
DEFINE FIELD state ON doc TYPE 'open' | 'closed' DEFAULT ALWAYS 'open';
DEFINE FIELD name ON doc TYPE string VALUE string::lowercase($input ?? $before ?? 'none');
DEFINE FIELD author ON doc TYPE option<record<user>> DEFAULT $auth PERMISSIONS FOR select FULL FOR create, update NONE;
DEFINE FIELD origin ON doc TYPE string DEFAULT $caller ?? 'unknown';
DEFINE FIELD extra ON doc TYPE option<object> FLEXIBLE;
DEFINE FIELD parts ON doc TYPE array<object, 2> | array<object> DEFAULT [];
DEFINE FIELD parts.*.price ON doc TYPE decimal PERMISSIONS FOR select WHERE type::field('author') = $auth;
DEFINE TABLE `odd name` PERMISSIONS FULL;

DEFINE INDEX by_title ON note FIELDS title UNIQUE;
DEFINE INDEX by_owner ON note FIELDS owner, n;
DEFINE INDEX by_tags ON note FIELDS tags;
DEFINE INDEX by_value ON typed FIELDS value;

CREATE user:ada SET email = 'ada@example.com', password = crypto::argon2::generate('ada-password'), tenant = 'a';
CREATE user:bo;
CREATE note:1 SET owner = user:ada, n = 1, title = 'one', tags = ['a', 'b'], secret = 'first';
CREATE note:2 SET owner = user:bo, n = 2, title = 'two', tags = ['b'], secret = 'second';
CREATE note:3 SET owner = user:ada, n = 3, title = 'three', tags = [];
CREATE doc:1 SET tenant = 'a', name = 'First', author = user:ada, parts = [{ price: 1.50dec }], extra = { any: 1 };
CREATE doc:2 SET tenant = 'a', level = 1;
CREATE doc:3 SET tenant = 'b';
CREATE `odd name`:`an id`;
CREATE keyed:-7, keyed:text, keyed:u'018f3c2e-7b1a-7c00-8000-0123456789ab', keyed:[1, 'a'], keyed:{ a: 1 };
-- Longer than a key that a cluster's log keeps whole.
CREATE type::record('long', string::repeat('x', 1100));
INSERT INTO typed [
    { id: 1, value: NULL }, { id: 2, value: true }, { id: 3, value: -9223372036854775807 }, { id: 4, value: 1.5f },
    { id: 5, value: NaN }, { id: 6, value: 1.250dec }, { id: 7, value: 'é😀' }, { id: 8, value: b"00FF" },
    { id: 9, value: d'2026-01-05T09:30:00.123456789Z' }, { id: 10, value: 1h2ns },
    { id: 11, value: u'018f3c2e-7b1a-7c00-8000-0123456789ab' }, { id: 12, value: note:1 }, { id: 13, value: 1>..=2 },
    { id: 14, value: { a: [NONE] } }, { id: 15, value: [1, ['a']] }, { id: 16, value: type::table('note') },
    { id: 17, pattern: /^a/ }, { id: 18, value: note:1..3 }, { id: 19 }
];
CREATE gone:1;
REMOVE TABLE gone;

DEFINE NAMESPACE other COMMENT 'a second one';
USE NS other;
DEFINE DATABASE checked STRICT;
USE DB checked;
DEFINE TABLE note;
CREATE note:elsewhere;
