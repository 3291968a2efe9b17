//! Guarded A2A push notifications, with a truthful receipt for each attempt.
