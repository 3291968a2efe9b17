//! Verifies A2A push notifications at the receiver.
