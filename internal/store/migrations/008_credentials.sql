-- One secret of a caller for a server, or one document of that caller's OAuth sign-in to it.
CREATE TABLE credentials (
    principal TEXT NOT NULL,
    server    TEXT NOT NULL,
    name      TEXT NOT NULL,  -- the name of a sign-in's document begins with a dot
    id        TEXT NOT NULL,  -- random, and new with each value
    data      BYTEA NOT NULL, -- encrypted
    written   BIGINT NOT NULL,
    PRIMARY KEY (principal, server, name)
);
