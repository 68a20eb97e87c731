//! Faults in the middle of a scan and a rollout, on the chart and two real kubelets. See `docs/reference/faults.md`.

mod cluster;
mod credentials;
mod on_kubelets;
mod outages;
mod processes;
mod protected;
mod round;
mod storage;
mod trial;
