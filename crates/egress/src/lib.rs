//! The guarded way out: resolve, approve, dial, upstream proxies, TLS and pooling.
