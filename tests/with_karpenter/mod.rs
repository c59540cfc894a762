//! mortise beside a real Karpenter. These run when `KARPENTER_BIN` names a kwok build of it.

mod agreement;
mod canary;
mod gate;
mod levers;
mod limits;
mod on_call;
mod outcomes;
mod random_pools;
mod steering;
