-- Schema version 1, with invented essays. Every later release must open it, so never edit this file.
PRAGMA application_id = 1700020564;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE analyses (
        essay_id INTEGER PRIMARY KEY REFERENCES essays ON DELETE CASCADE,
        analysis_key TEXT NOT NULL,
        is_retryable INTEGER NOT NULL,
        fingerprint TEXT NOT NULL,
        record TEXT NOT NULL,
        features BLOB,
        feedback TEXT
    ) STRICT;
INSERT INTO "analyses" VALUES(1,'old',0,'beb191fe122fa8ff','{"model": "general", "scores": {"holistic": {"score": 3, "raw": 3.3031, "low": 3, "high": 4}, "ideas": {"score": 4, "raw": 4.2575, "low": 4, "high": 5}, "organization": {"score": 4, "raw": 4.257, "low": 4, "high": 5}, "word_choice": {"score": 4, "raw": 3.7278, "low": 3, "high": 4}, "sentence_fluency": {"score": 4, "raw": 3.7278, "low": 3, "high": 4}, "conventions": {"score": 2, "raw": 2.1239, "low": 2, "high": 3}}, "flags": ["too_short"], "expected_length": 40, "reasons": ["It is much shorter than the expected length."]}',X'88000000000000007B226C656E6774685F6665617475726573223A7B226474797065223A22463332222C227368617065223A5B325D2C22646174615F6F666673657473223A5B302C385D7D2C226D65616E5F7374617465223A7B226474797065223A22463332222C227368617065223A5B33325D2C22646174615F6F666673657473223A5B382C3133365D7D7D20202014BA3F40BD1B8F406C8BC6BF876887BE04D2663E9033EB3E55F554BB717A193FC75B183FE5969DBECBF69A3D3D451A3E13CAB3BD0A01653D0C20873E47E18EBF094D1B3EF5B426BF0035493F3C5BF13D54620ABF9AA4613FEE94A43E2AA4873FDE4F863EBC87ABBEC96BE03E19A0C93EAE99073FB6C58F3F0AC28BBF242CD63D37D7D3BF58C37DBF','{"errors": [{"start": 3, "end": 9, "type": "spelling", "message": "Check the spelling of this word.", "suggestions": ["friend"]}, {"start": 38, "end": 39, "type": "capitalization", "message": "The word “I” is always a capital letter.", "suggestions": ["I"]}, {"start": 48, "end": 55, "type": "spelling", "message": "Check the spelling of this word.", "suggestions": ["believe"]}, {"start": 61, "end": 63, "type": "capitalization", "message": "Start a sentence with a capital letter.", "suggestions": ["We"]}, {"start": 84, "end": 90, "type": "spelling", "message": "Check the spelling of this word.", "suggestions": ["until"]}], "suspect_spans": [[3, 9], [48, 55], [84, 90]], "sensitive_spans": [], "structure": {"elements": [], "confidences": [], "missing_elements": []}}');
INSERT INTO "analyses" VALUES(2,'old',0,'861f84452c224b3e','{"model": "general", "scores": {"holistic": {"score": 3, "raw": 3.014, "low": 3, "high": 3}, "ideas": {"score": 4, "raw": 4.0012, "low": 4, "high": 4}, "organization": {"score": 4, "raw": 4.0008, "low": 4, "high": 4}, "word_choice": {"score": 3, "raw": 3.4337, "low": 3, "high": 4}, "sentence_fluency": {"score": 3, "raw": 3.4337, "low": 3, "high": 4}, "conventions": {"score": 2, "raw": 1.9257, "low": 2, "high": 2}}, "flags": ["too_short"], "expected_length": 40, "reasons": ["It is much shorter than the expected length."]}',X'88000000000000007B226C656E6774685F6665617475726573223A7B226474797065223A22463332222C227368617065223A5B325D2C22646174615F6F666673657473223A5B302C385D7D2C226D65616E5F7374617465223A7B226474797065223A22463332222C227368617065223A5B33325D2C22646174615F6F666673657473223A5B382C3133365D7D7D2020205E5335407BF08340C88EC1BF304C0EBE8BCB453EC7A2DE3EB6AF303D0FBA233F6D65033F7586B7BE2378003EB3F4053E1D5203BE8CC0BE3C2A295F3E147589BFE7B1D53DF8C62FBFD4EB423F2100503E616B0DBFACE2613FA190E13E39BC7B3F04233B3E06922DBE4C2BCA3E1DDE1A3F7B0A153F77C3833F878A9ABF59CA0BBE261FD4BF31925EBF','{"errors": [], "suspect_spans": [], "sensitive_spans": [], "structure": {"elements": [], "confidences": [], "missing_elements": []}}');
INSERT INTO "analyses" VALUES(3,'old',0,'4fee99384d45bc31','{"model": "general", "scores": {"holistic": {"score": 3, "raw": 2.6309, "low": 2, "high": 3}, "ideas": {"score": 4, "raw": 3.5293, "low": 3, "high": 4}, "organization": {"score": 4, "raw": 3.529, "low": 3, "high": 4}, "word_choice": {"score": 3, "raw": 2.9471, "low": 2, "high": 4}, "sentence_fluency": {"score": 3, "raw": 2.9471, "low": 2, "high": 4}, "conventions": {"score": 2, "raw": 1.6559, "low": 1, "high": 2}}, "flags": ["too_short"], "expected_length": 40, "reasons": ["It is much shorter than the expected length."]}',X'88000000000000007B226C656E6774685F6665617475726573223A7B226474797065223A22463332222C227368617065223A5B325D2C22646174615F6F666673657473223A5B302C385D7D2C226D65616E5F7374617465223A7B226474797065223A22463332222C227368617065223A5B33325D2C22646174615F6F666673657473223A5B382C3133365D7D7D2020205E5335407BF08340434DC1BF14B680BEBB3A853E3053E13ECA50A73CBD882D3F8449003F993DBEBE2BC1C53DCC58A7BD33F6F6BD69D50C3ED34E263E08D380BFE7ED2E3DA71E29BFC492423F4A413C3EE00508BF6E274C3F7CF2A73E4D85913F7F47903EFF0992BDF44FAA3E7273FE3E6222203FAA2A873FD9AE99BFDAAC1BBDE19DD0BF01515DBF','{"errors": [], "suspect_spans": [], "sensitive_spans": [], "structure": {"elements": [], "confidences": [], "missing_elements": []}}');
INSERT INTO "analyses" VALUES(4,'old',0,'f6089ecbb76572f6','{"model": "general", "scores": {"holistic": {"score": 3, "raw": 2.6077, "low": 2, "high": 3}, "ideas": {"score": 3, "raw": 3.1506, "low": 3, "high": 4}, "organization": {"score": 3, "raw": 3.1503, "low": 3, "high": 4}, "word_choice": {"score": 3, "raw": 2.5735, "low": 2, "high": 3}, "sentence_fluency": {"score": 3, "raw": 2.5735, "low": 2, "high": 3}, "conventions": {"score": 2, "raw": 1.9997, "low": 2, "high": 2}}, "flags": ["too_short"], "expected_length": 40, "reasons": ["It is much shorter than the expected length."]}',X'88000000000000007B226C656E6774685F6665617475726573223A7B226474797065223A22463332222C227368617065223A5B325D2C22646174615F6F666673657473223A5B302C385D7D2C226D65616E5F7374617465223A7B226474797065223A22463332222C227368617065223A5B33325D2C22646174615F6F666673657473223A5B382C3133365D7D7D202020B0713C40197C8B40E950CFBF3A7F52BEEF99FD3DDBE2F53E5ADA033EF486353F3D0C0F3F8CB547BE250E033E32826ABDB3D484BD21C3073EFC1F813E0DBC85BFE57CC03DDB4449BFAA12353FF4AFDD3CB8E0FABE010B463F0883BC3EB120833FFD31B83E8023A6BD525FD33EE9FEEF3E2DFC1D3FC5D5823F068799BF52011BBE4675D7BFDA634FBF','{"errors": [], "suspect_spans": [], "sensitive_spans": [], "structure": {"elements": [], "confidences": [], "missing_elements": []}}');
INSERT INTO "analyses" VALUES(5,'old',0,'795a9d79cab59f6b','{"model": "general", "scores": {"holistic": {"score": 2, "raw": 2.4707, "low": 2, "high": 3}, "ideas": {"score": 3, "raw": 2.8154, "low": 2, "high": 3}, "organization": {"score": 3, "raw": 2.8151, "low": 2, "high": 3}, "word_choice": {"score": 2, "raw": 2.2273, "low": 2, "high": 3}, "sentence_fluency": {"score": 2, "raw": 2.2273, "low": 2, "high": 3}, "conventions": {"score": 2, "raw": 1.9809, "low": 2, "high": 2}}, "flags": ["too_short"], "expected_length": 40, "reasons": ["It is much shorter than the expected length."]}',X'88000000000000007B226C656E6774685F6665617475726573223A7B226474797065223A22463332222C227368617065223A5B325D2C22646174615F6F666673657473223A5B302C385D7D2C226D65616E5F7374617465223A7B226474797065223A22463332222C227368617065223A5B33325D2C22646174615F6F666673657473223A5B382C3133365D7D7D2020201872314000008040DD6CD0BF71CF98BE5F3A0CBC3B48043FA158303DF012383F7E7CC83E315BABBED0EE4B3BCADFBE3CB194EABCF93F273E74A2553EE5279ABF1C9A553EE5F43FBFA9063C3F2CE1903E959613BF5C903F3F5D9EE43EF951703F8D3DAA3ECE6CE3BC38E1E43E5224E23E48A6193F81CB853F628485BFE6B9CA3D644CE2BF0DD339BF','{"errors": [], "suspect_spans": [], "sensitive_spans": [], "structure": {"elements": [], "confidences": [], "missing_elements": []}}');
INSERT INTO "analyses" VALUES(6,'old',0,'1a8c613671de9c87','{"model": "general", "scores": {"holistic": {"score": 3, "raw": 3.4924, "low": 3, "high": 4}, "ideas": {"score": 4, "raw": 4.2914, "low": 4, "high": 5}, "organization": {"score": 4, "raw": 4.2909, "low": 4, "high": 5}, "word_choice": {"score": 4, "raw": 3.7962, "low": 3, "high": 4}, "sentence_fluency": {"score": 4, "raw": 3.7962, "low": 3, "high": 4}, "conventions": {"score": 2, "raw": 2.4968, "low": 2, "high": 3}}, "flags": ["too_short"], "expected_length": 40, "reasons": ["It is much shorter than the expected length."]}',X'88000000000000007B226C656E6774685F6665617475726573223A7B226474797065223A22463332222C227368617065223A5B325D2C22646174615F6F666673657473223A5B302C385D7D2C226D65616E5F7374617465223A7B226474797065223A22463332222C227368617065223A5B33325D2C22646174615F6F666673657473223A5B382C3133365D7D7D202020B0713C40197C8B40BFF5CCBFF7D88EBEE91B813E9DC6E53EC000673C0DC8213F4629123FADD577BE9EE5DF3D60BF233ED134BABD482B2E3E9D0F8C3E766987BFE037E43D1D1D30BF3B91463FD8B1D33DA29608BF1AA04F3FBE7E993E3AEE873FDFCF863E6A58ADBEEB4AE63E3AA5AE3E01FD093F0241943FD25191BFDB54763A26B4CCBFF0117BBF','{"errors": [], "suspect_spans": [], "sensitive_spans": [], "structure": {"elements": [], "confidences": [], "missing_elements": []}}');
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
INSERT INTO "assignments" VALUES('harbour','Harbour stories','{"traits": [{"name": "Ideas", "min": 1, "max": 3, "step": 1, "kind": "content", "levels": {"Weak": 1, "Fair": 2, "Strong": 3}, "description": "What happens.", "level_descriptions": {"Strong": "Rich details."}}, {"name": "Grammar", "min": 1.0, "max": 4.0, "step": 0.5, "kind": "mechanics", "levels": {}, "description": "", "level_descriptions": {}}], "total": null}',40.0,17,NULL,'handout.txt',X'577269746520612073746F727920746861742074616B657320706C6163652062657369646520746865207365612E','["class.csv: essays are read from ''essay'', ids from ''id'', names from ''name''.", "Left out the text of handout.txt from 0 essays.", "class.csv: essays are read from ''essay'', ids from ''id''."]',1,'done',NULL,32,'2027-01-08T11:52:35+00:00');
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
INSERT INTO "comments" VALUES(1,'own','strength','Ideas',0,37,'teacher',0,'A strong opening.');
INSERT INTO "comments" VALUES(1,'next_step-spelling','next_step','Grammar',0,37,'edited',0,'Check “believe”.');
INSERT INTO "comments" VALUES(1,'next_step-capitalization','next_step','Grammar',38,60,'model',1,'2 of your sentences start with a small letter. Begin every sentence with a capital.');
CREATE TABLE dismissed_errors (
        essay_id INTEGER NOT NULL REFERENCES essays ON DELETE CASCADE,
        span_start INTEGER NOT NULL,
        span_end INTEGER NOT NULL,
        PRIMARY KEY (essay_id, span_start, span_end)
    ) STRICT;
INSERT INTO "dismissed_errors" VALUES(1,3,9);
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
INSERT INTO "essays" VALUES(1,'harbour',NULL,'s1',0,'Ana Núñez','','',3,0,'[]',NULL,'My freind whispered near the harbour. i did not beleive him. we ran home and we hid untill morning.','{"id": "s1", "name": "Ana Núñez", "class": "8B", "essay": "My freind whispered near the harbour. i did not beleive him. we ran home and we hid untill morning."}');
INSERT INTO "essays" VALUES(2,'harbour',NULL,'s2',0,'Ben','','',5,0,'[]',NULL,'The lantern went out when the thunder came. We waited by the wall until the rain stopped.','{"id": "s2", "name": "Ben", "class": "8B", "essay": "The lantern went out when the thunder came. We waited by the wall until the rain stopped."}');
INSERT INTO "essays" VALUES(3,'harbour',NULL,'s3',0,'Cy','','',1,1,'[]',NULL,'A crimson sail crossed the glittering bay, and my brother counted every gull that followed it home.','{"id": "s3", "name": "Cy", "class": "8B", "essay": "A crimson sail crossed the glittering bay, and my brother counted every gull that followed it home."}');
INSERT INTO "essays" VALUES(4,'harbour',NULL,'s4',0,'Di','','',4,0,'[]',NULL,'We got on a big boat. It was nice. Then we went back and had some good soup.','{"id": "s4", "name": "Di", "class": "8B", "essay": "We got on a big boat. It was nice. Then we went back and had some good soup."}');
INSERT INTO "essays" VALUES(5,'harbour',NULL,'s5',0,'Ed','','',2,0,'[]',NULL,'The meadow behind the dock was wet, so we carried our shoes and looked for frogs.','{"id": "s5", "name": "Ed", "class": "8B", "essay": "The meadow behind the dock was wet, so we carried our shoes and looked for frogs."}');
INSERT INTO "essays" VALUES(6,'harbour',1,'s1',0,'Ana Núñez','','',NULL,0,'[]',NULL,'My friend whispered near the harbour. I did not believe him. We ran home and hid until morning.','{"id": "s1", "essay": "My friend whispered near the harbour. I did not believe him. We ran home and hid until morning."}');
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
INSERT INTO "fits" VALUES('harbour','old','5af945544a3c31108f7319bd','c2484c60f9254d89c73413ca','{}','{"1": {"Ideas": {"score": 2, "raw": 1.6553, "low": 1, "high": 2}, "Grammar": {"score": 2.5, "raw": 2.2961, "low": 1, "high": 3.5}}, "2": {"Ideas": {"score": 2, "raw": 2.1302, "low": 2, "high": 3}, "Grammar": {"score": 3, "raw": 2.8542, "low": 1.5, "high": 4}}, "3": {"Ideas": {"score": 2, "raw": 2.3747, "low": 2, "high": 3}, "Grammar": {"score": 3, "raw": 2.9483, "low": 1.5, "high": 4}}, "4": {"Ideas": {"score": 2, "raw": 2.0928, "low": 1, "high": 3}, "Grammar": {"score": 2.5, "raw": 2.3385, "low": 1, "high": 3.5}}, "5": {"Ideas": {"score": 2, "raw": 1.6915, "low": 1, "high": 2}, "Grammar": {"score": 2.5, "raw": 2.2925, "low": 1, "high": 3.5}}, "6": {"Ideas": {"score": 2, "raw": 1.8954, "low": 1, "high": 2}, "Grammar": {"score": 2.5, "raw": 2.5736, "low": 1.5, "high": 4}}}','{"3": {"Ideas": 2, "Grammar": 2}, "1": {"Ideas": 3.0, "Grammar": 3.5}, "2": {"Ideas": 2.0, "Grammar": 2.5}, "4": {"Ideas": 2.0, "Grammar": 3.5}}','[]',X'');
CREATE TABLE import_files (
        assignment_id TEXT NOT NULL REFERENCES imports ON DELETE CASCADE,
        name TEXT NOT NULL,
        digest TEXT NOT NULL,
        is_replacement INTEGER NOT NULL,
        content BLOB NOT NULL,
        PRIMARY KEY (assignment_id, name)
    ) STRICT;
INSERT INTO "import_files" VALUES('harbour','flo.txt','ae00f968021634aad4e543df7efb785bc6581089a1d0b7f4e0c860633f905a44',0,X'577269746520612073746F727920746861742074616B657320706C6163652062657369646520746865207365612E0A0A546865206C61746520626F61742063616D6520696E2E');
CREATE TABLE imports (
        assignment_id TEXT PRIMARY KEY REFERENCES assignments ON DELETE CASCADE,
        options TEXT NOT NULL DEFAULT '{}',
        corrections TEXT NOT NULL DEFAULT '{}',
        reading_key TEXT,
        reading TEXT
    ) STRICT;
INSERT INTO "imports" VALUES('harbour','{"text_column": null, "id_column": null, "name_column": null, "group_column": null, "prompt_column": null, "label_columns": {}, "traits": [], "scale": null, "is_revision": true}','{"5121bf2afada5b0398d27fd1-1": {"name": "Flo"}}','old','{"rubric": {"traits": [{"name": "Ideas", "min": 1, "max": 3, "step": 1, "kind": "content", "levels": {"Weak": 1, "Fair": 2, "Strong": 3}, "description": "What happens.", "level_descriptions": {"Strong": "Rich details."}}, {"name": "Grammar", "min": 1.0, "max": 4.0, "step": 0.5, "kind": "mechanics", "levels": {}, "description": "", "level_descriptions": {}}], "total": null}, "columns": [], "label_columns": {}, "essays": [{"key": "5121bf2afada5b0398d27fd1-1", "labels": {}, "source_id": "flo.txt", "has_positional_id": false, "name": null, "group_key": "", "prompt": "", "error": null, "text": "The late boat came in.", "cells": {}}], "notes": ["Left out the text of handout.txt from 1 essay."], "error": null}');
CREATE TABLE labels (
        essay_id INTEGER NOT NULL REFERENCES essays ON DELETE CASCADE,
        trait TEXT NOT NULL,
        value REAL NOT NULL,
        PRIMARY KEY (essay_id, trait)
    ) STRICT;
INSERT INTO "labels" VALUES(1,'Ideas',1.0);
INSERT INTO "labels" VALUES(1,'Grammar',1.5);
INSERT INTO "labels" VALUES(2,'Ideas',2.0);
INSERT INTO "labels" VALUES(2,'Grammar',3.0);
INSERT INTO "labels" VALUES(3,'Ideas',3.0);
INSERT INTO "labels" VALUES(3,'Grammar',4.0);
INSERT INTO "labels" VALUES(4,'Ideas',2.0);
INSERT INTO "labels" VALUES(4,'Grammar',2.0);
CREATE TABLE pending_vacuums (id INTEGER PRIMARY KEY AUTOINCREMENT) STRICT;
CREATE TABLE predictions (
        essay_id INTEGER NOT NULL REFERENCES essays ON DELETE CASCADE,
        trait TEXT NOT NULL,
        value REAL NOT NULL,
        PRIMARY KEY (essay_id, trait)
    ) STRICT;
INSERT INTO "predictions" VALUES(4,'Ideas',3.0);
INSERT INTO "predictions" VALUES(4,'Grammar',3.0);
CREATE INDEX essays_by_assignment ON essays (assignment_id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('essays',6);
INSERT INTO "sqlite_sequence" VALUES('pending_vacuums',2);
COMMIT;
