// The part of the admin port's JSON that the page reads. Package health defines it.

type Severity = "notice" | "warning" | "critical";

interface Status {
  time: string;
  findings: Finding[];
  broker: { version?: string; cluster_id: string; site: string; uptime_seconds: number; connections: number };
  traffic?: Rates;
  disk: {
    data_dir: string;
    backend: string;
    space?: { size_bytes: number; free_bytes: number; filling?: { until_full_seconds: number } };
    usage?: { used_bytes: number; budget_bytes?: number; full: boolean; dropped_records: number };
    wear?: { bytes_per_day: number; amplification?: number };
  };
  memory: { resident_bytes?: number; limit_bytes: number };
  probes: { attached: boolean; reason?: string; device?: string };
  clock?: { doubt?: "unset" | "jumped" | "stopped"; trusted_in_seconds?: number };
  security?: {
    certificates: { subject: string; not_after: string }[];
    logins: { method: string; succeeded: number; failed: number }[];
  };
  tiering?: {
    bucket: string;
    read_only?: boolean;
    reaches?: string;
    up_to_date: boolean;
    backlog_bytes: number;
    backlog_age_seconds: number;
    until_drained_seconds?: number;
    bandwidth_bytes_per_second?: number;
    problem?: string;
    traffic: { sent_bytes: number; received_bytes: number };
  };
  groups?: { count: number; members: number; lag_records: number };
  queues?: { count: number };
  forwarding?: { forwards: Route[]; set_aside_records: number };
}

interface Route {
  name: string;
  brokers: string[];
  topics: number;
  sent_records: number;
  backlog_records: number;
  backlog_bytes: number;
  backlog_age_seconds: number;
  until_drained_seconds?: number;
  problem?: string;
}

interface Finding {
  severity: Severity;
  what: string;
  evidence: string[] | null;
  advice: string;
}

interface Rates {
  over_seconds: number;
  produced_records_per_second: number;
  produced_bytes_per_second: number;
  fetched_bytes_per_second: number;
  written_bytes_per_second: number;
  requests_per_second: number;
  produce_latency?: {
    p50_seconds: number;
    p99_seconds: number;
    queue_seconds: number;
    disk_seconds: number;
    reply_seconds: number;
  };
  device_busy_ratio?: number;
  cpu_used_ratio?: number;
  cpu_wait_ratio?: number;
}

interface Point extends Rates {
  time: string;
  commit_buckets?: number[];
  device_buckets?: number[];
}

interface Timeline {
  bounds_seconds: number[];
  points: Point[];
}

interface Load {
  local_bytes: number;
  tiered_bytes: number;
  records_per_second: number;
}

interface Topic extends Load {
  name: string;
  internal?: boolean;
  partitions: number;
}

interface Partition extends Load {
  partition: number;
  start_offset: number;
  end_offset: number;
}

interface TopicDetail extends Topic {
  by_partition: Partition[] | null;
}

interface Lag {
  lag_records: number;
  lag_seconds?: number;
  lag_retention_ratio?: number;
  lost_records: number;
}

interface Group extends Lag {
  name: string;
  type: string;
  state: string;
  members: number;
  idle_members: number;
  recent_rebalances: number;
}

interface Position extends Lag {
  topic: string;
  partition: number;
  committed_offset: number;
}

interface RebalanceEvent {
  cause: string;
  member_id?: string;
  client_id?: string;
  host?: string;
  client_reason?: string;
  exceeded_max_poll_interval?: string;
}

interface Rebalance {
  started: string;
  took_seconds: number | null;
  events: RebalanceEvent[];
  omitted_events?: number;
}

interface GroupDetail extends Group {
  by_partition: Position[] | null;
  rebalances: Rebalance[] | null;
}

interface QueueCounts {
  depth_records: number;
  in_flight_records: number;
  backing_off_records: number;
  delayed_records: number;
  waiting_dead_letters: number;
  dead_letters: number;
  accepted_records: number;
  rejected_records: number;
  exhausted_records: number;
  expired_records: number;
  filtered_records: number;
}

interface Queue extends QueueCounts {
  name: string;
  members: number;
  dead_letter_problem?: string;
}

interface QueuePartition extends QueueCounts {
  topic: string;
  partition: number;
}

interface QueueDetail extends Queue {
  by_partition: QueuePartition[];
}
