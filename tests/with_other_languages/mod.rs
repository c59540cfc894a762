//! Plugins in Go, Python, TypeScript and JavaScript beside Rust's. Each takes minutes.

mod calls;
mod slow;
