-- Why a call waits although "always" may cover its tool: a rule that it breaks, or the flow guard.
ALTER TABLE approvals ADD COLUMN concern BYTEA NOT NULL DEFAULT '';

-- The first private or untrusted result that a client has received from a source.
CREATE TABLE receipts (
    flow_id TEXT NOT NULL,
    label   TEXT NOT NULL,
    source  BYTEA NOT NULL,
    owner   BYTEA NOT NULL,
    call_id TEXT NOT NULL,
    created BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (flow_id, label, source)
);

CREATE INDEX receipts_by_expiry ON receipts (expires);
