//! The lasthop settings file: sections, secrets and errors that point at a line.
