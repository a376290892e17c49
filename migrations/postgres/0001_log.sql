-- The shared log of a cluster. docs/cluster.md describes it; a released file is never edited.

CREATE TABLE lq.migration (version int PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now());

-- One row: what is the same on every node, outside every commit.
CREATE TABLE lq.cluster (id uuid PRIMARY KEY, epoch bigint NOT NULL, root_password text NOT NULL);

-- Commits, with no gaps. It is never empty: the first row only marks where the others start.
CREATE TABLE lq.log (
    vs bigint PRIMARY KEY,
    time bigint NOT NULL,      -- nanoseconds; rises with every commit, and with vs names one commit of one history
    total bigint NOT NULL,     -- the bytes of all entries up to here
    id uuid NOT NULL,          -- the transaction's, to recognise it when it is sent again
    touched bytea[] NOT NULL,  -- the beginnings of the keys that it wrote,
    swept bigint[] NOT NULL,   -- or their spaces, if they are many
    entry bytea NOT NULL
);

-- Every key as of the last commit, for nodes that join.
CREATE TABLE lq.record (key bytea PRIMARY KEY, doc bytea NOT NULL);

-- Removed tables and indexes. Their records go once the log no longer reaches back to them.
CREATE TABLE lq.retired (space bigint PRIMARY KEY, vs bigint NOT NULL);

CREATE TYPE lq.txn AS (
    base bigint, base_time bigint, id uuid,
    read_keys bytea[],
    read_ranges bytea[],  -- start, end, start, end, ... in order
    read_spaces bigint[],
    touched bytea[], swept bigint[],
    keys bytea[], docs bytea[], removed bytea[], retired bigint[],
    entry bytea
);

CREATE FUNCTION lq.now() RETURNS bigint LANGUAGE sql
    AS $$ SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint * 1000 $$;

-- Gives the commit's versionstamp and time. Versionstamp 0: a commit after the base wrote to something that
-- it read. -1: the base is not in this log. The lock is released only once the commit is visible.
CREATE FUNCTION lq.commit(t lq.txn, OUT versionstamp bigint, OUT commit_time bigint)
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE known bool; clash bool; head bigint; head_time bigint; head_total bigint;
BEGIN
    PERFORM pg_advisory_xact_lock('lq.log'::regclass::oid::int, 0);
    SELECT max(vs) FILTER (WHERE id = t.id), max(time) FILTER (WHERE id = t.id),
           bool_or(vs = t.base AND time = t.base_time),
           bool_or(vs > t.base AND (
               touched && t.read_keys OR swept && t.read_spaces OR (t.read_ranges <> '{}' AND EXISTS (
                   SELECT FROM unnest(touched) k WHERE width_bucket(k, t.read_ranges) % 2 = 1)))),
           max(vs), max(time), max(total)
      INTO versionstamp, commit_time, known, clash, head, head_time, head_total
      FROM lq.log WHERE vs >= t.base;
    IF versionstamp IS NOT NULL THEN RETURN; END IF;
    IF known IS NOT TRUE OR clash THEN
        versionstamp := CASE WHEN known THEN 0 ELSE -1 END;
        commit_time := 0;
        RETURN;
    END IF;
    versionstamp := head + 1;
    -- The random digits keep two histories apart even where the clock has been set back.
    commit_time := greatest(head_time + 1, lq.now()) + (random() * 999)::int;
    INSERT INTO lq.log
        VALUES (versionstamp, commit_time, head_total + length(t.entry), t.id, t.touched, t.swept, t.entry);
    INSERT INTO lq.record SELECT unnest(t.keys), unnest(t.docs) ON CONFLICT (key) DO UPDATE SET doc = excluded.doc;
    IF t.removed <> '{}' THEN DELETE FROM lq.record WHERE key = ANY (t.removed); END IF;
    IF t.retired <> '{}' THEN
        INSERT INTO lq.retired SELECT unnest(t.retired), versionstamp ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- Deletes a bounded part of what is past either limit, and says whether there may be more.
-- The last commit that is past them stays: a node that has it has missed nothing that is gone.
CREATE FUNCTION lq.trim(nanoseconds bigint, bytes bigint) RETURNS bool
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE oldest bigint := lq.now() - nanoseconds; kept bigint; trimmed bigint; gone bigint;
BEGIN
    IF NOT pg_try_advisory_xact_lock('lq.log'::regclass::oid::int, 1) THEN RETURN false; END IF;
    SELECT max(vs) INTO kept FROM (SELECT vs, time, total FROM lq.log ORDER BY vs LIMIT 10001) early
     WHERE time < oldest OR total < (SELECT total FROM lq.log ORDER BY vs DESC LIMIT 1) - bytes;
    DELETE FROM lq.log WHERE vs < kept;
    GET DIAGNOSTICS trimmed = ROW_COUNT;
    SELECT space INTO gone FROM lq.retired WHERE vs <= (SELECT min(vs) FROM lq.log) LIMIT 1;
    IF NOT FOUND THEN RETURN trimmed = 10000; END IF;
    DELETE FROM lq.record WHERE key = ANY (ARRAY(
        SELECT key FROM lq.record WHERE key >= int8send(gone) AND key < int8send(gone) || '\xff'::bytea LIMIT 10000));
    IF NOT FOUND THEN DELETE FROM lq.retired WHERE space = gone; END IF;
    RETURN true;
END $$;
