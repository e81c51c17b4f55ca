"""The database's schema.

`analyses`, `fits` and `imports.reading` are caches, which a release may recompute. Everything else is the teacher's.
"""

APPLICATION_ID = 0x65544154  # "eTAT", in the file's header

# The names of the columns, in any table, whose text is JSON.
JSON_COLUMNS = frozenset(
    {"rubric", "notes", "error", "cells", "sensitive_spans", "record", "feedback", "config", "scores"}
    | {"held_out_scores", "options", "corrections", "reading"}
)

# `MIGRATIONS[n]` upgrades version n to n + 1. Never edit a released entry: append one, and add a test fixture.
MIGRATIONS = (
    """
    CREATE TABLE assignments (
        id TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        rubric TEXT NOT NULL,
        expected_length REAL,
        median_length INTEGER,
        model TEXT,
        handout_name TEXT,
        handout BLOB,
        notes TEXT NOT NULL DEFAULT '[]',
        has_requested_labels INTEGER NOT NULL DEFAULT 0,
        job_state TEXT NOT NULL DEFAULT 'done',
        error TEXT,
        revision INTEGER NOT NULL DEFAULT 0,
        created_at TEXT NOT NULL
    ) STRICT;

    CREATE TABLE essays (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        assignment_id TEXT NOT NULL REFERENCES assignments ON DELETE CASCADE,
        previous_id INTEGER UNIQUE REFERENCES essays ON DELETE SET NULL,
        source_id TEXT NOT NULL,
        has_positional_id INTEGER NOT NULL,
        name TEXT,
        group_key TEXT NOT NULL,
        prompt TEXT NOT NULL,
        request_index INTEGER,
        is_reviewed INTEGER NOT NULL DEFAULT 0,
        sensitive_spans TEXT NOT NULL,
        error TEXT,
        text TEXT NOT NULL,
        cells TEXT NOT NULL
    ) STRICT;
    CREATE INDEX essays_by_assignment ON essays (assignment_id);

    CREATE TABLE labels (
        essay_id INTEGER NOT NULL REFERENCES essays ON DELETE CASCADE,
        trait TEXT NOT NULL,
        value REAL NOT NULL,
        PRIMARY KEY (essay_id, trait)
    ) STRICT;

    CREATE TABLE predictions (
        essay_id INTEGER NOT NULL REFERENCES essays ON DELETE CASCADE,
        trait TEXT NOT NULL,
        value REAL NOT NULL,
        PRIMARY KEY (essay_id, trait)
    ) STRICT;

    CREATE TABLE comments (
        essay_id INTEGER NOT NULL REFERENCES essays ON DELETE CASCADE,
        comment_id TEXT NOT NULL,
        kind TEXT NOT NULL,
        trait TEXT NOT NULL,
        span_start INTEGER NOT NULL,
        span_end INTEGER NOT NULL,
        origin TEXT NOT NULL DEFAULT 'model',
        is_deleted INTEGER NOT NULL DEFAULT 0,
        text TEXT NOT NULL,
        PRIMARY KEY (essay_id, comment_id)
    ) STRICT;

    CREATE TABLE dismissed_errors (
        essay_id INTEGER NOT NULL REFERENCES essays ON DELETE CASCADE,
        span_start INTEGER NOT NULL,
        span_end INTEGER NOT NULL,
        PRIMARY KEY (essay_id, span_start, span_end)
    ) STRICT;

    CREATE TABLE analyses (
        essay_id INTEGER PRIMARY KEY REFERENCES essays ON DELETE CASCADE,
        analysis_key TEXT NOT NULL,
        is_retryable INTEGER NOT NULL,
        fingerprint TEXT NOT NULL,
        record TEXT NOT NULL,
        features BLOB,
        feedback TEXT
    ) STRICT;

    CREATE TABLE fits (
        assignment_id TEXT PRIMARY KEY REFERENCES assignments ON DELETE CASCADE,
        analysis_key TEXT NOT NULL,
        labels_key TEXT NOT NULL,
        class_key TEXT NOT NULL,
        config TEXT NOT NULL,
        scores TEXT NOT NULL,
        held_out_scores TEXT NOT NULL,
        notes TEXT NOT NULL,
        head BLOB NOT NULL
    ) STRICT;

    CREATE TABLE imports (
        assignment_id TEXT PRIMARY KEY REFERENCES assignments ON DELETE CASCADE,
        options TEXT NOT NULL DEFAULT '{}',
        corrections TEXT NOT NULL DEFAULT '{}',
        reading_key TEXT,
        reading TEXT
    ) STRICT;

    CREATE TABLE import_files (
        assignment_id TEXT NOT NULL REFERENCES imports ON DELETE CASCADE,
        name TEXT NOT NULL,
        digest TEXT NOT NULL,
        is_replacement INTEGER NOT NULL,
        content BLOB NOT NULL,
        PRIMARY KEY (assignment_id, name)
    ) STRICT;

    CREATE TABLE pending_vacuums (id INTEGER PRIMARY KEY AUTOINCREMENT) STRICT;
    """,
)
SCHEMA_VERSION = len(MIGRATIONS)
