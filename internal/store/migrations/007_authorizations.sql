-- One OAuth client that the holder of a token has signed in. Each digest is the SHA-256 of a secret.
CREATE TABLE authorizations (
    id               TEXT PRIMARY KEY,
    principal        TEXT NOT NULL,
    client_digest    BYTEA NOT NULL,
    client_name      BYTEA NOT NULL,
    redirect_uri     TEXT NOT NULL,
    resource         TEXT NOT NULL,
    challenge        TEXT NOT NULL,
    code_digest      BYTEA NOT NULL UNIQUE,
    created          BIGINT NOT NULL,
    expires          BIGINT NOT NULL,
    -- The digests below are NULL until the code has been exchanged.
    family_digest    BYTEA UNIQUE, -- of the part that all its refresh tokens have in common
    refresh_digest   BYTEA,
    refreshed        BIGINT NOT NULL DEFAULT 0,
    access_digest    BYTEA UNIQUE,
    access_expires   BIGINT NOT NULL DEFAULT 0,
    previous_digest  BYTEA,        -- of the access token before the last refresh
    previous_expires BIGINT NOT NULL DEFAULT 0
);

CREATE INDEX authorizations_by_principal ON authorizations (principal, expires);
