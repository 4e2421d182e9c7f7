module github.com/batching/batching/examples

go 1.25

require (
	github.com/batching/batching v0.1.0
	github.com/stretchr/testify v1.12.1
	go.uber.org/goleak v1.3.0
	golang.org/x/sys v0.41.0
)

require go.yaml.in/yaml/v3 v3.0.5 // indirect

replace github.com/batching/batching => ../
