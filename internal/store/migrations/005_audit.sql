-- The defaults let replicas of the previous release go on writing during an upgrade.

ALTER TABLE approvals ADD COLUMN client BYTEA NOT NULL DEFAULT '';
ALTER TABLE approvals ADD COLUMN project BYTEA NOT NULL DEFAULT '';
ALTER TABLE approvals ADD COLUMN decided_by BYTEA NOT NULL DEFAULT '';

ALTER TABLE grants ADD COLUMN granted_by BYTEA NOT NULL DEFAULT '';

CREATE TABLE audit (
    created BIGINT NOT NULL, -- Unix microseconds, so that quick actions keep their order
    id      TEXT NOT NULL,
    actor   BYTEA NOT NULL,
    via     BYTEA NOT NULL,
    action  TEXT NOT NULL,
    subject BYTEA NOT NULL,
    detail  BYTEA NOT NULL,
    PRIMARY KEY (created, id)
);
