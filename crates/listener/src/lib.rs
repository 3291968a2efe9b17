//! The accept loop that lasthop's servers share: TLS, header deadlines and draining.
