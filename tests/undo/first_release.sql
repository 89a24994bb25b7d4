-- An undo history that the first release wrote, with /ROOT for its root: an edit of `a`, a patch
-- that adds `new/b` and deletes `gone`, a second edit of `a`, and the undo of that edit.
BEGIN TRANSACTION;
CREATE TABLE changes (
                number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, at_ms INTEGER NOT NULL,
                root BLOB NOT NULL, tool TEXT NOT NULL, caller TEXT NOT NULL,
                state TEXT NOT NULL,  -- pending, applied or undone
                undoes TEXT,
                folders TEXT NOT NULL,  -- JSON: those that the change created
                bytes_before INTEGER NOT NULL,  -- running totals, so that pruning adds nothing up
                bytes_after INTEGER NOT NULL);
INSERT INTO "changes" VALUES(1,'chg_6f5fa805c9f4',1798269783479,X'2F524F4F54','herdr_fs_edit','ChatGPT','applied',NULL,'[]',0,517);
INSERT INTO "changes" VALUES(2,'chg_7d4d1888ea58',1798269783489,X'2F524F4F54','herdr_fs_patch','ChatGPT','applied',NULL,'["/ROOT/new"]',517,1550);
INSERT INTO "changes" VALUES(3,'chg_0c8e42e67e9a',1798269783502,X'2F524F4F54','herdr_fs_edit','ChatGPT','undone',NULL,'[]',1550,2066);
INSERT INTO "changes" VALUES(4,'chg_9245a1e8953e',1798269783521,X'2F524F4F54','undo','owner','applied','chg_0c8e42e67e9a','[]',2066,2582);
CREATE TABLE files (
                change INTEGER NOT NULL, position INTEGER NOT NULL, path BLOB NOT NULL,
                old TEXT, new TEXT,  -- fingerprints; NULL is no file
                new_mode INTEGER, old_attributes TEXT, old_content BLOB,
                PRIMARY KEY (change, position));
INSERT INTO "files" VALUES(1,0,X'2F524F4F542F61','ff9fb51036a15c5c92c8b80d3dac03262bfb9d081b1490f719ab4127e6069fce','2c8b08da5ce60398e1f19af0e5dccc744df274b826abe585eaba68c525434806',420,'{"mode": 420, "uid": 0, "gid": 0, "extended": {}, "identity": [65024, 10340423]}',X'7A65726F0A');
INSERT INTO "files" VALUES(2,0,X'2F524F4F542F6E65772F62',NULL,'c150e5a8a604acebd8d15bd7bf8ea96b2874bdcc91dee6319977d353251283b0',NULL,NULL,NULL);
INSERT INTO "files" VALUES(2,1,X'2F524F4F542F676F6E65','a37214679d4cdc0b4724e05883a60eb979d19dd3a394438f17ef85846fadcee0',NULL,NULL,'{"mode": 384, "uid": 0, "gid": 0, "extended": {}, "identity": [65024, 10340424]}',X'70726563696F75730A');
INSERT INTO "files" VALUES(3,0,X'2F524F4F542F61','2c8b08da5ce60398e1f19af0e5dccc744df274b826abe585eaba68c525434806','27dd8ed44a83ff94d557f9fd0412ed5a8cbca69ea04922d88c01184a07300a5a',420,'{"mode": 420, "uid": 0, "gid": 0, "extended": {}, "identity": [65024, 10340425]}',X'6F6E650A');
INSERT INTO "files" VALUES(4,0,X'2F524F4F542F61','27dd8ed44a83ff94d557f9fd0412ed5a8cbca69ea04922d88c01184a07300a5a','2c8b08da5ce60398e1f19af0e5dccc744df274b826abe585eaba68c525434806',420,'{"mode": 420, "uid": 0, "gid": 0, "extended": {}, "identity": [65024, 10340424]}',X'74776F0A');
CREATE TABLE rewrites (change INTEGER NOT NULL, path BLOB NOT NULL, content BLOB NOT NULL);
CREATE TABLE schema_info (version INTEGER, oldest_version INTEGER, oldest_release TEXT);
INSERT INTO "schema_info" VALUES(1,1,'0.1.0');
CREATE INDEX files_written ON files (path, new);
CREATE INDEX changes_pending ON changes (state) WHERE state = 'pending';
COMMIT;
