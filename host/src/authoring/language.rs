//! What differs between the languages that plugins can be built in.

use std::path::Path;

use anyhow::{Context, Result};

/// A language that plugins can be scaffolded and built in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    /// The smallest and fastest plugins
    Rust,
    /// Built with the standard toolchain
    Go,
    /// Built with componentize-py
    Python,
    /// Built with jco
    #[value(alias = "typescript")]
    Ts,
    /// Built with jco
    #[value(alias = "javascript")]
    Js,
}

pub(super) struct Conventions {
    /// A folder that has this file holds a plugin in the language.
    marker_file: &'static str,
    /// The file with the author's policy.
    pub(super) source: &'static str,
    /// The folder with the plugin's copy of the interface.
    pub(super) wit: &'static str,
    /// Lines for the plugin's `.gitignore`.
    pub(super) ignored: &'static str,
    pub(super) toolchain: &'static str,
    setup: &'static str,
    /// The command that runs the language's linter and type checker.
    pub(super) check: &'static str,
}

const TYPESCRIPT: Conventions = Conventions {
    marker_file: "policy.ts",
    source: "policy.ts",
    wit: "wit/",
    ignored: "/node_modules/\n",
    toolchain: "Node.js 20 or later from https://nodejs.org",
    setup: "npm install",
    check: "npm run check",
};

impl Language {
    pub(super) fn conventions(self) -> Conventions {
        match self {
            Self::Rust => Conventions {
                marker_file: "Cargo.toml",
                source: "src/lib.rs",
                wit: "mortise-sdk/wit/",
                ignored: "/target/\n",
                toolchain: "Rust from https://rustup.rs",
                setup: "rustup target add wasm32-unknown-unknown",
                check: "cargo clippy",
            },
            Self::Go => Conventions {
                marker_file: "go.mod",
                source: "policy.go",
                wit: "wit/",
                ignored: "",
                toolchain: "Go 1.25 or later from https://go.dev/dl",
                setup: "go mod tidy",
                check: "go vet ./...",
            },
            Self::Python => Conventions {
                marker_file: "policy.py",
                source: "policy.py",
                wit: "wit/",
                ignored: "/.venv/\n__pycache__/\n",
                toolchain: "Python 3.10 or later from https://www.python.org",
                setup: "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
                check: ".venv/bin/ruff check && .venv/bin/mypy",
            },
            Self::Ts => TYPESCRIPT,
            Self::Js => Conventions { marker_file: "policy.js", source: "policy.js", ..TYPESCRIPT },
        }
    }

    /// What to run once, in the plugin's folder, to get the toolchain.
    pub fn setup(self) -> &'static str {
        self.conventions().setup
    }

    pub(super) fn of(folder: &Path) -> Result<Self> {
        let mut all = [Self::Rust, Self::Python, Self::Js, Self::Ts, Self::Go].into_iter();
        all.find(|language| folder.join(language.conventions().marker_file).is_file()).with_context(|| {
            format!(
                "{} has no Cargo.toml, go.mod, policy.py, policy.ts or policy.js; start a plugin with `mortise plugin new`",
                folder.display()
            )
        })
    }
}
