BEGIN TRANSACTION;
CREATE TABLE canopy (
         zone TEXT, day INTEGER, samples TEXT NOT NULL, cover REAL, yellow REAL, PRIMARY KEY (zone, day)
    );
INSERT INTO "canopy" VALUES('bay 2',20822,'[[0.6, 0.1]]',0.6,0.1);
CREATE TABLE decisions (
         id INTEGER PRIMARY KEY, finding INTEGER NOT NULL, device TEXT NOT NULL,
        request_id TEXT NOT NULL UNIQUE, decision TEXT NOT NULL, label TEXT, until TEXT,
        time TEXT NOT NULL, message INTEGER NOT NULL, severity REAL, answered INTEGER NOT NULL DEFAULT 0,
        problem TEXT, tries INTEGER NOT NULL DEFAULT 0, retry_s REAL NOT NULL DEFAULT 0
    );
INSERT INTO "decisions" VALUES(1,2,'dev','a046393e-e88e-42c7-aaf5-1abcc913f253','treated',NULL,NULL,'2027-01-04T17:14:37.572Z',2,0.0,0,NULL,1,1.79908288734807658192e+09);
CREATE TABLE devices (
        name TEXT PRIMARY KEY, health TEXT, heard_s REAL, retired INTEGER NOT NULL
    );
INSERT INTO "devices" VALUES('dev','{"cameras":{"cam0":{"status":"online","problem":null,"frames":null,"leaf_px":120.0,"range_px":60.0,"zone":"bay 2","canopy":{"cover":0.6,"yellow":0.1}}},"time":null,"outbox":{"depth":0},"version":null,"model":null,"stream":"s","sequence":4,"commands":["review"],"publish_crops":true,"reload_problem":null}',1.79908287734807658198e+09,0);
CREATE TABLE findings (
         id INTEGER PRIMARY KEY, finding_id TEXT NOT NULL, device TEXT NOT NULL, camera TEXT NOT NULL,
        message INTEGER, rank TEXT NOT NULL DEFAULT '', began_s REAL, seen_s REAL, zone TEXT, label TEXT,
        identified INTEGER, confidence REAL, severity REAL, urgency INTEGER, lat REAL, lon REAL,
        open INTEGER, standing TEXT, review TEXT, until_s REAL, treated TEXT NOT NULL DEFAULT '',
        UNIQUE (finding_id, device)
    );
INSERT INTO "findings" VALUES(1,'open','dev','cam0',1,'0000000000000001 0 2026-07-01T09:30:00.000Z',1782898200.0,1782898200.0,'bay 2','late_blight',1,0.93,0.0,0,NULL,NULL,1,'to_do',NULL,NULL,'');
INSERT INTO "findings" VALUES(2,'treated','dev','cam0',2,'0000000000000003 0 2026-07-01T09:30:00.000Z',1782898200.0,1782898200.0,'bay 2','leaf_mold',1,0.93,0.0,2,NULL,NULL,1,'treated','{"decision":"treated","time":"2027-01-04T17:14:37.572Z","label":null,"until":null,"lapsed":false}',NULL,'2027-01-04T17:14:37.572Z');
CREATE TABLE gaps (
         device TEXT, stream TEXT, first INTEGER, last INTEGER, PRIMARY KEY (device, stream, last)
    ) WITHOUT ROWID;
INSERT INTO "gaps" VALUES('dev','s',2,2);
INSERT INTO "gaps" VALUES('dev','s',4,4);
CREATE TABLE messages (
         id INTEGER PRIMARY KEY, finding INTEGER NOT NULL, message_id TEXT NOT NULL,
        received_s REAL NOT NULL, payload TEXT NOT NULL, UNIQUE (finding, message_id)
    );
INSERT INTO "messages" VALUES(1,1,'52cad2ca-f5c3-4877-92ed-e842a25aa1b1',1.79908287734807658198e+09,'{"schema": 1, "message_id": "52cad2ca-f5c3-4877-92ed-e842a25aa1b1", "sequence": 1, "stream": "s", "finding_id": "open", "state": "new", "tracked": true, "reason": null, "device": "dev", "camera": "cam0", "source": "row3.mp4", "model": "tomato@0123456789ab", "time": "2026-07-01T09:30:00.000Z", "clock_trusted": true, "boot_id": "boot", "uptime_s": 1.0, "label": "late_blight", "confidence": 0.93, "identified": true, "alternatives": [], "severity": 0.0, "box": [812, 340, 1010, 560], "width": 1920, "height": 1080, "position": null, "zone": "bay 2", "advice": null, "weather": null, "readings": null, "review": null, "single_sighting": false, "sent_at": null, "age_s": 0.1, "reduced": false}');
INSERT INTO "messages" VALUES(2,2,'2ed2f34a-fa23-4314-9ecd-97cf41876254',1.79908287734807658198e+09,'{"schema": 1, "message_id": "2ed2f34a-fa23-4314-9ecd-97cf41876254", "sequence": 3, "stream": "s", "finding_id": "treated", "state": "new", "tracked": true, "reason": null, "device": "dev", "camera": "cam0", "source": "row3.mp4", "model": "tomato@0123456789ab", "time": "2026-07-01T09:30:00.000Z", "clock_trusted": true, "boot_id": "boot", "uptime_s": 1.0, "label": "leaf_mold", "confidence": 0.93, "identified": true, "alternatives": [], "severity": 0.0, "box": [812, 340, 1010, 560], "width": 1920, "height": 1080, "position": null, "zone": "bay 2", "advice": null, "weather": null, "readings": null, "review": null, "single_sighting": false, "sent_at": null, "age_s": 0.1, "reduced": false}');
CREATE TABLE news (
         id INTEGER PRIMARY KEY AUTOINCREMENT, finding INTEGER, trouble TEXT, alarm TEXT,
        late INTEGER NOT NULL, made_s REAL NOT NULL
    );
INSERT INTO "news" VALUES(1,1,NULL,'late_blight',0,1.79908287734807658198e+09);
INSERT INTO "news" VALUES(2,2,NULL,NULL,0,1.79908287734807658198e+09);
CREATE TABLE outbreaks (zone TEXT, label TEXT, PRIMARY KEY (zone, label)) WITHOUT ROWID;
INSERT INTO "outbreaks" VALUES('bay 2','late_blight');
INSERT INTO "outbreaks" VALUES('bay 2','leaf_mold');
CREATE TABLE pictures (
         id INTEGER PRIMARY KEY, finding_id TEXT NOT NULL, device TEXT NOT NULL, jpeg BLOB NOT NULL,
        UNIQUE (finding_id, device)
    );
INSERT INTO "pictures" VALUES(1,'open','dev',X'FFD8FF2070696374757265');
CREATE TABLE recipients (key TEXT PRIMARY KEY, told INTEGER NOT NULL, sent_s REAL NOT NULL);
INSERT INTO "recipients" VALUES('0295c3b4d4a5f9a3f77a682ae083a1cbb2a613eb56a761648c25f39c14bbb157',0,0.0);
CREATE TABLE streams (
         device TEXT, stream TEXT, highest INTEGER NOT NULL, lost INTEGER NOT NULL,
        PRIMARY KEY (device, stream)
    ) WITHOUT ROWID;
INSERT INTO "streams" VALUES('dev','s',4,0);
CREATE TABLE totals (name TEXT PRIMARY KEY, total INTEGER NOT NULL);
INSERT INTO "totals" VALUES('session',243709445378126);
INSERT INTO "totals" VALUES('picture_bytes',11);
CREATE TABLE troubles (
         subject TEXT PRIMARY KEY, kind TEXT NOT NULL, since_s REAL NOT NULL, told TEXT
    );
CREATE INDEX newest
        ON findings (seen_s, id, standing, open, label, zone, device, lat, treated);
CREATE INDEX tasks ON findings (label, zone, seen_s, open, identified, urgency, standing)
        WHERE standing = 'to_do';
CREATE INDEX weeks ON findings (zone, label, began_s, standing)
        WHERE standing != 'dismissed';
CREATE INDEX snoozes ON findings (until_s) WHERE standing = 'snoozed';
CREATE INDEX decided ON decisions (finding);
CREATE INDEX alarms ON news (alarm, made_s) WHERE alarm IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('news',2);
COMMIT;
PRAGMA user_version = 1;
