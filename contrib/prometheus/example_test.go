package batchingprom_test

import (
	"log"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/batching/batching"
	batchingprom "github.com/batching/batching/contrib/prometheus"
)

func ExampleNewCollector() {
	pool, err := batching.NewPool(batching.Options{Name: "gpus", Workers: 2})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	prometheus.MustRegister(batchingprom.NewCollector(pool))
	http.Handle("GET /metrics", promhttp.Handler())
}
