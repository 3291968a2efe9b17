module lasthop.invalid/bench

go 1.22
