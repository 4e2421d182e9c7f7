//go:build !amd64 || purego

package mnist

func fastestKernel() kernel { return portableKernel }
