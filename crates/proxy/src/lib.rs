//! The enforcing forward proxy.
