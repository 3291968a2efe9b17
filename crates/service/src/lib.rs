//! The delivery service: callback registry, outbox, dispatcher and HTTP API.
