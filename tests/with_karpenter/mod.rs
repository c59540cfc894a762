//! mortise beside a real Karpenter. These run when `KARPENTER_BIN` names a kwok build of it.

mod agreement;
mod canary;
mod first_moves;
mod gate;
mod levers;
mod limits;
mod on_call;
mod outcomes;
mod preparing;
mod priced_pools;
mod random_pools;
mod steering;
