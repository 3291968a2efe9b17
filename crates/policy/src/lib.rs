//! Pure egress decisions: address classes, URL parsing, grants and denies.
