-- The first run. A restart then moved what it wrote from RocksDB's log into table files.
DEFINE USER reader ON DATABASE PASSWORD 'reader-password' ROLES VIEWER;
DEFINE ACCESS account ON DATABASE TYPE RECORD WITH JWT ALGORITHM HS256 KEY 'a-key-for-tests-only-0123456789abcdef';
DEFINE PARAM $least VALUE 2;
DEFINE FUNCTION fn::double($n: int) { RETURN $n * 2 };
DEFINE INDEX by_title ON note FIELDS title UNIQUE;
DEFINE INDEX by_owner ON note FIELDS owner, n;
DEFINE INDEX by_tags ON note FIELDS tags;
CREATE user:ada, user:bo;
CREATE note:1 SET owner = user:ada, n = 1, title = 'one', tags = ['a', 'b'], secret = 'first';
CREATE note:2 SET owner = user:bo, n = 2, title = 'two', tags = ['b'], secret = 'second';
CREATE note:3 SET owner = user:ada, n = 3, title = 'three', tags = [];
CREATE keyed:-7, keyed:text, keyed:u'018f3c2e-7b1a-7c00-8000-0123456789ab', keyed:[1, 'a'], keyed:{ a: 1 };
CREATE typed:1 SET values = [NULL, true, -1, 1.5f, 1.50dec, 'é', <bytes>'ab', d'2026-01-05T09:30:00.123456789Z', 1h2ns,
    u'018f3c2e-7b1a-7c00-8000-0123456789ab', note:1, 1..=2, { a: [NONE] }];
CREATE gone:1;
REMOVE TABLE gone;
