module post

go 1.21
