//! Embeds the files that `mortise plugin` writes or reads.

macro_rules! asset {
    ($($part:expr),*) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/assets/", $($part),*))
    };
}

macro_rules! assets {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, $crate::authoring::assets::asset!($folder, "/", $name))),*]
    };
}

pub(super) use {asset, assets};
