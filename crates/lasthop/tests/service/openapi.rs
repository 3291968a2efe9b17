//! The running service does what `/openapi.json` says.

use crate::schemas;
use crate::support::*;

#[test]
fn the_description_is_served_with_no_key() {
    World::on_sqlite(|world| {
        let served = world.serve("").anonymous().get("/openapi.json");
        assert_eq!(served.status, 200);
        assert!(served.text == schemas::committed("openapi").trim());
    });
}
