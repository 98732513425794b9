"""The ledger's tables, as the scripts that take each format to the next."""

# Append to this list. Each script is one transaction, so one that is killed has done nothing.
MIGRATIONS = [
    """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    INSERT INTO meta VALUES ('workspace_id', json_quote(lower(hex(randomblob(16)))));
    CREATE TABLE cache (request TEXT PRIMARY KEY, answer TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE files (key TEXT PRIMARY KEY, stamp TEXT NOT NULL, probe TEXT NOT NULL);
    CREATE TABLE skipped (
        position INTEGER PRIMARY KEY, name TEXT NOT NULL, reason TEXT NOT NULL, detail TEXT NOT NULL
    );
    CREATE TABLE groups (
        anchor_id TEXT PRIMARY KEY,
        position INTEGER NOT NULL,
        name TEXT NOT NULL,
        anchor TEXT NOT NULL,
        present INTEGER NOT NULL DEFAULT 1,
        state TEXT NOT NULL DEFAULT 'pending',
        basis TEXT,
        twins INTEGER NOT NULL DEFAULT 0,
        finished TEXT
    );
    CREATE INDEX groups_in_order ON groups (present, position);
    CREATE INDEX groups_by_state ON groups (present, state, twins, basis);
    CREATE TABLE slots (
        anchor_id TEXT NOT NULL,
        strategy INTEGER NOT NULL,
        attempt INTEGER NOT NULL,
        step TEXT NOT NULL,
        stage TEXT NOT NULL,
        request TEXT NOT NULL,
        outcome TEXT NOT NULL,
        reason TEXT,
        detail TEXT NOT NULL,
        result TEXT,
        failures INTEGER NOT NULL,
        build INTEGER NOT NULL,
        pinned INTEGER NOT NULL,
        live INTEGER NOT NULL,
        PRIMARY KEY (anchor_id, strategy, attempt, step)
    );
    CREATE INDEX slots_by_outcome ON slots (live, stage, step, outcome, reason);
    CREATE INDEX slots_in_review ON slots (request, step, reason)
        WHERE live = 1 AND reason IN ('people', 'adjudication');
    CREATE TABLE claims (
        anchor_id TEXT NOT NULL,
        strategy INTEGER NOT NULL,
        item_id TEXT NOT NULL,
        picture TEXT NOT NULL,
        phash TEXT NOT NULL,
        settled INTEGER NOT NULL,
        PRIMARY KEY (anchor_id, strategy)
    ) WITHOUT ROWID;
    CREATE TABLE lost_to (
        winner_id TEXT NOT NULL, anchor_id TEXT NOT NULL, PRIMARY KEY (winner_id, anchor_id)
    ) WITHOUT ROWID;
    CREATE TABLE released (item_id TEXT PRIMARY KEY, phash TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE retractions (
        item_id TEXT PRIMARY KEY,
        picture TEXT NOT NULL,
        reason TEXT NOT NULL,
        recorded_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ'))
    ) WITHOUT ROWID;
    CREATE TABLE salts (
        anchor_id TEXT NOT NULL,
        strategy INTEGER NOT NULL,
        stage TEXT NOT NULL,
        salt INTEGER NOT NULL,
        PRIMARY KEY (anchor_id, strategy, stage)
    ) WITHOUT ROWID;
    CREATE TABLE spend (
        step TEXT PRIMARY KEY,
        jobs INTEGER NOT NULL,
        model_calls INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        seconds REAL NOT NULL
    );
    CREATE TABLE review_tasks (
        key TEXT PRIMARY KEY,
        project TEXT NOT NULL,
        subject TEXT NOT NULL,
        needed_by TEXT,
        anchor_id TEXT,
        task TEXT NOT NULL,
        state TEXT NOT NULL,
        sent_at REAL
    );
    CREATE INDEX review_tasks_by_subject ON review_tasks (subject);
    CREATE INDEX review_tasks_by_state ON review_tasks (project, state, needed_by, key);
    CREATE TABLE server_tasks (
        project TEXT NOT NULL,
        task_id INTEGER NOT NULL,
        key TEXT,
        annotations INTEGER NOT NULL,
        is_labeled INTEGER NOT NULL,
        PRIMARY KEY (project, task_id)
    ) WITHOUT ROWID;
    CREATE INDEX server_tasks_by_key ON server_tasks (key);
    CREATE TABLE reviewers (pseudonym TEXT PRIMARY KEY, name TEXT NOT NULL);
    CREATE TABLE verdicts (
        number INTEGER PRIMARY KEY,
        subject TEXT NOT NULL,
        gate TEXT NOT NULL,
        reviewer TEXT NOT NULL,
        source TEXT NOT NULL,
        answer TEXT,
        recorded_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ'))
    );
    CREATE INDEX verdicts_by_subject ON verdicts (subject);
    CREATE TRIGGER verdicts_are_never_changed BEFORE UPDATE ON verdicts
        BEGIN SELECT RAISE(ABORT, 'verdicts are append-only'); END;
    CREATE TRIGGER verdicts_are_never_deleted BEFORE DELETE ON verdicts
        BEGIN SELECT RAISE(ABORT, 'verdicts are append-only'); END;
    """,
    """
    ALTER TABLE slots ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
    DROP INDEX slots_by_outcome;
    CREATE INDEX slots_by_outcome ON slots (live, stage, step, outcome, reason, revision);
    CREATE TABLE additions (
        anchor_id TEXT NOT NULL,
        number INTEGER NOT NULL,
        key TEXT NOT NULL,
        addition TEXT NOT NULL,
        PRIMARY KEY (anchor_id, key)
    ) WITHOUT ROWID;
    INSERT INTO meta SELECT 'older names', json_group_array(anchor_id) FROM (
        SELECT anchor_id FROM groups UNION SELECT anchor_id FROM slots LIMIT 1
    );
    """,
    # A slot's question is NULL until a walk over its group has found it: `QuestionRecorder`.
    """
    CREATE TABLE makers (id TEXT PRIMARY KEY, maker TEXT NOT NULL);
    ALTER TABLE cache ADD COLUMN question TEXT;
    ALTER TABLE cache ADD COLUMN maker TEXT;
    CREATE INDEX cache_by_question ON cache (question) WHERE question NOT NULL;
    DROP INDEX slots_by_outcome;
    ALTER TABLE slots DROP COLUMN revision;
    ALTER TABLE slots ADD COLUMN question TEXT DEFAULT '';
    ALTER TABLE slots ADD COLUMN maker TEXT DEFAULT '';
    ALTER TABLE slots ADD COLUMN cause TEXT;
    ALTER TABLE slots ADD COLUMN "limit" REAL NOT NULL DEFAULT 0;
    ALTER TABLE slots ADD COLUMN cut_offs INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE slots ADD COLUMN freed INTEGER NOT NULL DEFAULT 0;
    UPDATE slots SET question = NULL, maker = NULL
        WHERE request != '' AND step NOT IN ('fix', 'drop') AND step NOT LIKE 'review %';
    UPDATE slots SET freed = 1, detail = '' WHERE detail = 'its image was freed';
    UPDATE slots SET cause = 'timeout',
        "limit" = CAST(substr(detail, instr(detail, 'no reply within ') + 16) AS REAL)
        WHERE detail LIKE '%no reply within % seconds%';
    UPDATE slots SET cause = 'max_tokens',
        "limit" = CAST(substr(detail, instr(detail, 'vlm.max_tokens (') + 16) AS REAL),
        cut_offs = max(failures, CAST(substr(detail, instr(detail, '), in ') + 6) AS INTEGER))
        WHERE detail LIKE '%cut off at vlm.max_tokens (%';
    UPDATE slots SET result = json_remove(result, '$.writer') WHERE step = 'caption round';
    DELETE FROM slots WHERE step = 'import';
    UPDATE OR REPLACE slots SET step = 'anchor' WHERE stage = 'ingest'
        AND step IN ('unique', 'retraction');
    UPDATE slots SET step = 'plan verdict' WHERE stage = 'propose' AND step = 'verdict';
    UPDATE slots SET stage = CASE WHEN step = 'check' THEN 'check'
        WHEN step IN ('retraction', 'unique') THEN 'dedup'
        WHEN step IN ('review twins', 'verdict', 'drop', 'fix', 'accepted') THEN 'review'
        WHEN step = 'captioned' THEN 'caption' ELSE stage END WHERE stage = 'screen';
    CREATE INDEX slots_by_outcome ON slots (live, stage, step, outcome, reason, maker);
    CREATE INDEX slots_unrecorded ON slots (anchor_id) WHERE question IS NULL;
    UPDATE additions SET addition = json_set(addition, '$.originals', json(coalesce((
        SELECT json_extract(anchor, '$.captions') FROM groups WHERE anchor_id = additions.anchor_id
    ), '[]')));

    CREATE TABLE photos (
        source TEXT PRIMARY KEY, name TEXT NOT NULL, id TEXT NOT NULL, picture TEXT NOT NULL
    );
    CREATE INDEX photos_by_name ON photos (name);
    INSERT INTO photos SELECT anchor_id, name, anchor_id, json_extract(anchor, '$.picture')
        FROM groups ORDER BY present;
    INSERT OR IGNORE INTO photos SELECT json_extract(image, '$.id'), json_extract(image, '$.name'),
        json_extract(image, '$.id'), json_extract(image, '$.picture') FROM (
            SELECT result AS image FROM slots WHERE step = 'photo' UNION ALL
            SELECT value FROM slots, json_each(result, '$.images') WHERE step = 'entity'
        );

    INSERT INTO meta SELECT 'reader',
        2 - EXISTS (SELECT 1 FROM meta WHERE key = 'older names' AND value != '[]');
    INSERT INTO meta SELECT 'lanes before makers', value FROM meta WHERE key = 'lanes';
    DELETE FROM meta WHERE key IN ('older names', 'older pictures');
    INSERT OR IGNORE INTO meta SELECT 'recipe', '"twins"' FROM meta WHERE key = 'builds';
    INSERT OR IGNORE INTO meta SELECT 'releases', json_object(name, NULL) FROM (
        SELECT key, json_extract(value, iif(key = 'released', '$[0]', '$')) AS name FROM meta
        WHERE key IN ('released', 'settled')
    ) WHERE name NOT NULL ORDER BY key;
    """,
]
