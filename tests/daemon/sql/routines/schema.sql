CREATE EXTENSION pgcrypto;
CREATE TABLE members (who uuid, team int, level int, PRIMARY KEY (who, team));
INSERT INTO members VALUES (person(1), 1, 3), (person(1), 2, 1), (person(2), 2, 2);
CREATE TABLE notes (id int PRIMARY KEY, team int, code text, hash text);
INSERT INTO notes VALUES (1, 1, '7', encode(digest('key', 'sha256'), 'hex')), (2, 2, 'x', NULL), (3, 2, '0', NULL),
    (4, 3, '99999999999', NULL), (5, 1, NULL, NULL);
CREATE TABLE secrets (id int PRIMARY KEY, team int);
INSERT INTO secrets VALUES (1, 1), (2, 3);
GRANT SELECT ON members, notes TO member;

-- A guard raises, and nothing reads its result.
CREATE FUNCTION require_team(wanted int) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN
    PERFORM FROM members WHERE who = auth.uid() AND team = wanted;
    IF NOT FOUND THEN RAISE insufficient_privilege; END IF;
    RETURN true;
END $$;
CREATE FUNCTION insist(wanted int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN PERFORM require_team(wanted); END $$;
CREATE FUNCTION secrets_of(wanted int) RETURNS SETOF secrets LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
    PERFORM insist(wanted);
    RETURN QUERY SELECT * FROM secrets WHERE team = wanted;
END $$;
CREATE FUNCTION count_secrets(wanted int) RETURNS int8 LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE is_allowed bool := require_team(wanted);
BEGIN RETURN (SELECT count(*) FROM secrets WHERE team = wanted); END $$;
CREATE FUNCTION first_secret(wanted int) RETURNS int LANGUAGE plpgsql SECURITY DEFINER AS $$ DECLARE ok bool; BEGIN
    SELECT require_team(wanted) INTO ok;
    RETURN (SELECT min(id) FROM secrets WHERE team = wanted);
END $$;
CREATE FUNCTION ignoring(ignored bool) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN 1; END $$;

-- Handlers.
CREATE FUNCTION lenient(code text) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
    RETURN code::int;
EXCEPTION WHEN invalid_text_representation THEN RETURN -1; WHEN OTHERS THEN RETURN NULL; END $$;
CREATE FUNCTION progress(code text) RETURNS text LANGUAGE plpgsql AS $$ DECLARE stage text := 'start'; n int; BEGIN
    BEGIN
        n := code::int;
        stage := 'read';
        DECLARE share int; BEGIN
            share := 100 / n;
            IF share > 10 THEN RAISE EXCEPTION 'too much'; END IF;
        EXCEPTION WHEN division_by_zero THEN stage := stage || ' zero'; RAISE;
        END;
        stage := 'done';
    EXCEPTION WHEN data_exception OR SQLSTATE 'P0001' THEN stage := stage || ' ' || SQLSTATE;
    END;
    stage := upper(stage);
    RETURN concat(stage, ':', n);
END $$;
CREATE FUNCTION only_team() RETURNS text LANGUAGE plpgsql AS $$ DECLARE own record; BEGIN
    SELECT * INTO STRICT own FROM members WHERE who = auth.uid();
    RETURN own.team;
EXCEPTION WHEN no_data_found THEN RETURN 'none'; WHEN too_many_rows THEN RETURN 'several'; END $$;
CREATE FUNCTION peek() RETURNS int8 LANGUAGE plpgsql AS $$ BEGIN
    RETURN (SELECT count(*) FROM secrets);
EXCEPTION WHEN insufficient_privilege THEN RETURN -1; END $$;
CREATE FUNCTION too_early(code text) RETURNS int LANGUAGE plpgsql AS $$ DECLARE n int := code::int; BEGIN
    RETURN n;
EXCEPTION WHEN OTHERS THEN RETURN 0; END $$;
CREATE FUNCTION is_in(wanted int) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN
    PERFORM insist(wanted);
    RETURN true;
EXCEPTION WHEN OTHERS THEN RETURN false; END $$;
CREATE FUNCTION teams_or_zero(code text) RETURNS SETOF int LANGUAGE plpgsql AS $$ BEGIN
    RETURN NEXT -1;
    RETURN NEXT code::int;
    RETURN QUERY SELECT team FROM members WHERE who = auth.uid();
EXCEPTION WHEN OTHERS THEN RETURN NEXT 0; END $$;
CREATE FUNCTION trace(what text) RETURNS void LANGUAGE plpgsql AS $$ DECLARE stack text; BEGIN
    GET DIAGNOSTICS stack = PG_CONTEXT;
    RAISE DEBUG '% at %', what, stack;
EXCEPTION WHEN OTHERS THEN NULL; END $$;

-- There are thousands of ways through this one.
CREATE FUNCTION score(wanted int) RETURNS int LANGUAGE plpgsql AS $$ DECLARE points int := 0; own members; BEGIN
    IF wanted > 0 THEN
        SELECT * INTO own FROM members WHERE who = auth.uid() AND team = wanted;
        IF own.level = 1 THEN RETURN -1; END IF;
    END IF;
    IF FOUND THEN points := points + 1; ELSE PERFORM trace('no member'); END IF;
    IF own.level > 1 THEN points := points * 2 + own.level; END IF;
    IF own.level > 2 THEN points := points * 3; ELSIF own.level IS NULL THEN points := points - 5; END IF;
    IF wanted = 1 THEN points := points + 10; END IF;
    IF wanted = 2 THEN points := points + 20; END IF;
    IF wanted = 3 THEN points := points + 30; END IF;
    IF points > 20 THEN points := points - 1; END IF;
    IF points > 21 THEN points := points - 2; END IF;
    IF points % 2 = 0 THEN points := points / 2; END IF;
    IF points % 3 = 0 THEN points := points / 3; END IF;
    IF EXISTS (SELECT FROM notes WHERE id = points) THEN points := points + 100; END IF;
    IF points < 0 THEN points := 0; END IF;
    RETURN points + (SELECT count(*) FROM notes WHERE team = wanted AND id < points);
END $$;
CREATE FUNCTION notes_of(wanted int) RETURNS SETOF int LANGUAGE plpgsql AS $$ DECLARE chosen int := wanted; BEGIN
    IF wanted IS NULL THEN
        SELECT min(team) INTO chosen FROM members WHERE who = auth.uid();
        IF chosen IS NULL THEN RETURN; END IF;
    ELSIF wanted > 2 THEN PERFORM insist(wanted);
    END IF;
    chosen := score(chosen) % 2 + chosen;
    RETURN QUERY SELECT id FROM notes WHERE team = chosen;
END $$;
CREATE TABLE files (path text PRIMARY KEY);
INSERT INTO files VALUES ('1/a'), ('2/b'), ('public/c'), ('3/d');
ALTER TABLE files ENABLE ROW LEVEL SECURITY;
CREATE POLICY of_team ON files USING (is_in(lenient(split_part(path, '/', 1))) AND score(lenient(left(path, 1))) >= 0);
GRANT SELECT ON files TO member;

-- Declarations.
CREATE FUNCTION shadowing(n int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE own members = own FROM members own WHERE who = auth.uid() ORDER BY team LIMIT 1;
BEGIN DECLARE n int := n + 1; BEGIN RETURN concat(n, ' ', own.team); END; END $$;
CREATE FUNCTION note_as_json(wanted int) RETURNS jsonb LANGUAGE plpgsql AS $$ DECLARE note record; BEGIN
    SELECT id, code INTO note FROM notes WHERE id = wanted;
    RETURN to_jsonb(note);
END $$;

-- Domains.
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN digit AS positive NOT NULL CHECK (VALUE < 10);
CREATE FUNCTION twice(n positive) RETURNS digit LANGUAGE sql AS 'SELECT n * 2';
CREATE FUNCTION lowered(n int) RETURNS int LANGUAGE plpgsql AS $$ DECLARE low positive; BEGIN low := n - 1; RETURN low; END $$;
