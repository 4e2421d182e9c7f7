module github.com/batching/batching

go 1.25
