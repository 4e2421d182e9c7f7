package metrics

import "github.com/batching/batching"

var (
	byQueue    = []string{QueueLabel}
	byReason   = []string{QueueLabel, "reason"}
	byDevice   = []string{"device"}
	byResource = []string{"device", "resource"}
)

// Scalars are the counters and gauges, which [Read] gives the values of.
var Scalars []*Metric

func counter(name, unit, help string, labels []string) *Metric {
	m := gauge(name, unit, help, labels)
	m.Counter = true
	return m
}

func gauge(name, unit, help string, labels []string) *Metric {
	m := &Metric{Name: "batching." + name, Unit: unit, Help: help, Labels: labels}
	Scalars = append(Scalars, m)
	return m
}

var (
	batches    = counter("batches", "{batch}", "Batches started, by why they stopped waiting for more.", byReason)
	retries    = counter("retries", "{call}", "Further calls of the callback, to isolate a failure.", byQueue)
	accepted   = counter("items.accepted", "{item}", "Items admitted.", byQueue)
	refused    = counter("items.refused", "{item}", "Items not admitted, by the reason.", byReason)
	unanswered = counter("items.unanswered", "{item}", "Items admitted that ended without a result, by the reason.", byReason)
	late       = counter("items.late", "{item}", "Items whose batch finished after their latency target.", byQueue)
	depth      = gauge("queue.depth", "{item}", "Items that wait for a worker.", byQueue)
	blocked    = gauge("queue.blocked", "{caller}", "Callers that wait for room.", byQueue)
	running    = gauge("queue.running", "{batch}", "Batches of the queue that are on a worker.", byQueue)

	workers     = gauge("workers", "{worker}", "Workers of the pool.", nil)
	workersBusy = gauge("workers.busy", "{worker}", "Workers that are running a batch.", nil)
	workerTime  = counter("workers.run", Seconds, "Time that workers spent on finished batches.", nil)
	dropped     = counter("observer.dropped", "{batch}", "Batches left out of the histograms and spans, which fell behind.", nil)

	deviceRunning = gauge("device.running", "{batch}", "Batches on the device.", byDevice)
	deviceTime    = counter("device.run", Seconds, "Time that finished batches spent on the device.", byDevice)
	deviceUp      = gauge("device.in_service", "{device}", "1 if the device is in service, and 0 if it is disabled.", byDevice)
	deviceFree    = gauge("device.free", "{unit}", "What is free of a resource that the device limits.", byResource)
)

// An Emit takes the value of one series, with the values of its metric's Labels.
type Emit func(m *Metric, value float64, labels ...string)

// Read emits every series of a snapshot.
func Read(s *batching.Snapshot, emit Emit) {
	emit(workers, float64(s.Workers))
	emit(workersBusy, float64(s.Total.Running))
	emit(workerTime, s.Total.RunTime.Seconds())
	emit(dropped, float64(s.Dropped))
	for name, stats := range s.Queues {
		readQueue(Label(name), &stats, emit)
	}
	for _, d := range s.Devices {
		path, up := Label(d.Path), 0.0
		if d.InService {
			up = 1
		}
		emit(deviceUp, up, path)
		emit(deviceRunning, float64(d.Running), path)
		emit(deviceTime, d.RunTime.Seconds(), path)
		for resource, free := range d.Free {
			emit(deviceFree, float64(free), path, Label(resource))
		}
	}
}

func readQueue(queue string, s *batching.Stats, emit Emit) {
	emit(retries, float64(s.Retries), queue)
	emit(accepted, float64(s.Accepted), queue)
	emit(late, float64(s.Late), queue)
	emit(depth, float64(s.Enqueued), queue)
	emit(blocked, float64(s.Waiting), queue)
	emit(running, float64(s.Running), queue)
	for _, series := range []struct {
		metric *Metric
		reason string
		count  int64
	}{
		{batches, batching.ReasonFull.String(), s.Batches.Full},
		{batches, batching.ReasonTarget.String(), s.Batches.Target},
		{batches, batching.ReasonTimeout.String(), s.Batches.Timeout},
		{batches, batching.ReasonFlush.String(), s.Batches.Flush},
		{batches, batching.ReasonClosing.String(), s.Batches.Closing},
		{batches, batching.ReasonBackpressure.String(), s.Batches.Backpressure},
		{refused, "full", s.Refused.Full},
		{refused, "too_large", s.Refused.TooLarge},
		{refused, "too_late", s.Refused.TooLate},
		{refused, "invalid", s.Refused.Invalid},
		{refused, "closed", s.Refused.Closed},
		{refused, "nested", s.Refused.Nested},
		{refused, "cancelled", s.Refused.Cancelled},
		{unanswered, "cancelled", s.Cancelled},
		{unanswered, "failed", s.Failed},
		{unanswered, "evicted", s.Evicted},
		{unanswered, "expired", s.Expired},
	} {
		emit(series.metric, float64(series.count), queue, series.reason)
	}
}
