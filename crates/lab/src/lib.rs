//! A sealed network that shows on the wire what a push sender really does.
