package render

import (
	"encoding/json"
	"io"
	"math"
	"time"

	"github.com/batching/batching/cmd/batchtune/internal/study"
)

type jsonStudy struct {
	Verdict  study.Verdict `json:"verdict"`
	Goal     jsonGoal      `json:"goal"`
	Requests int           `json:"requests"`
	LengthMS float64       `json:"length_ms"`
	Search   *jsonSearch   `json:"search,omitempty"`
	Settings []jsonSetting `json:"settings"`
	Go       string        `json:"go"`
}

type jsonGoal struct {
	OnTime   float64 `json:"on_time"`
	Headroom float64 `json:"headroom"`
}

type jsonSearch struct {
	WorkerLimit   int `json:"worker_limit"`
	WorkersNeeded int `json:"workers_needed,omitzero"`
	SettingsTried int `json:"settings_tried"`
}

type jsonSetting struct {
	Label     study.Label   `json:"label"`
	Verdict   study.Verdict `json:"verdict"`
	Workers   int           `json:"workers"`
	Policy    study.Policy  `json:"policy"`
	WorkerUse float64       `json:"worker_use"`
	Models    []jsonModel   `json:"models"`
}

type jsonModel struct {
	Name               string      `json:"name"`
	TargetMS           float64     `json:"target_ms"`
	Sized              bool        `json:"sized"`
	Options            jsonOptions `json:"options"`
	Requests           int         `json:"requests"`
	OnTime             float64     `json:"on_time"`
	OnTimeWithHeadroom float64     `json:"on_time_with_headroom"`
	Refused            jsonRefused `json:"refused"`
	LatencyMS          jsonLatency `json:"latency_ms"`
	Batches            int         `json:"batches"`
	MeanBatch          float64     `json:"mean_batch"`
	Padding            float64     `json:"padding"`
	WorkerUse          float64     `json:"worker_use"`
}

type jsonOptions struct {
	MaxBatchSize       int     `json:"max_batch_size"`
	BatchTimeoutMS     float64 `json:"batch_timeout_ms"`
	LatencyTargetMS    float64 `json:"latency_target_ms"`
	MaxEnqueuedBatches int     `json:"max_enqueued_batches"`
}

type jsonRefused struct {
	Full     int `json:"full"`
	TooLarge int `json:"too_large"`
	TooLate  int `json:"too_late"`
}

type jsonLatency struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	Max  float64 `json:"max"`
}

// JSON writes the result of a study, and nothing about the run or its files.
func JSON(w io.Writer, s *study.Study) error {
	code, err := Code(s)
	if err != nil {
		return err
	}
	out := jsonStudy{
		Verdict:  s.Verdict(),
		Goal:     jsonGoal{rounded(s.Goal.OnTime / 100), rounded(s.Goal.Headroom / 100)},
		Requests: s.Workload.Requests(),
		LengthMS: milliseconds(s.Workload.Length()),
		Go:       code,
	}
	if s.Search != nil {
		out.Search = &jsonSearch{s.Search.Limit, s.Search.Needed, s.Search.Settings}
	}
	for _, o := range s.Outcomes {
		setting := jsonSetting{o.Label, s.Goal.Judge(o), o.Workers, o.Policy, rounded(o.Report.WorkerUse), nil}
		for _, e := range entries(s, &o) {
			setting.Models = append(setting.Models, newJSONModel(e))
		}
		out.Settings = append(out.Settings, setting)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(out)
}

func newJSONModel(e entry) jsonModel {
	o, q, ms := e.options, e.report, milliseconds
	return jsonModel{
		Name:               o.Name,
		TargetMS:           ms(e.model.Target),
		Sized:              e.model.Sized(),
		Options:            jsonOptions{o.MaxBatchSize, ms(o.BatchTimeout), ms(o.LatencyTarget), o.MaxEnqueuedBatches},
		Requests:           q.Requests,
		OnTime:             rounded(q.OnTimeShare()),
		OnTimeWithHeadroom: rounded(e.stressed.OnTimeShare()),
		Refused:            jsonRefused{q.Full, q.TooLarge, q.TooLate + q.Expired},
		LatencyMS:          jsonLatency{ms(q.Mean), ms(q.P50), ms(q.P90), ms(q.P99), ms(q.Max)},
		Batches:            q.Batches,
		MeanBatch:          rounded(q.MeanBatchSize()),
		Padding:            rounded(paddingShare(q)),
		WorkerUse:          rounded(q.WorkerUse),
	}
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func rounded(x float64) float64 { return math.Round(x*1e6) / 1e6 }
