//! A real OCI registry on loopback.

use std::net::TcpStream;
use std::path::PathBuf;

use serde_json::json;

use super::Folder;
use super::server::{Server, free_ports, wait_until};

/// The user `author`, with the password `secret`.
const PASSWORDS: &str = "author:$2y$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW";

pub struct Registry {
    servers: Vec<Server>,
    folder: Folder,
    pub host: String,
}

impl Registry {
    pub fn start(needs_login: bool) -> Self {
        let [port] = free_ports();
        let (folder, host) = (Folder::new(), format!("127.0.0.1:{port}"));
        let storage = json!({"filesystem": {"rootdirectory": folder.path()}});
        let mut config = json!({"version": "0.1", "storage": storage, "http": {"addr": host}});
        if needs_login {
            folder.write("passwords", PASSWORDS);
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": "passwords"}});
        }
        folder.write("config.yml", config.to_string());
        let mut servers = vec![Server::start(&folder, "docker-registry", "serve config.yml")];
        wait_until(&mut servers, || TcpStream::connect(&host).is_ok());
        Self { servers, folder, host }
    }

    pub fn stop(&mut self) {
        self.servers.clear();
    }

    /// Where it keeps a layer, a config or a manifest.
    pub fn blob(&self, digest: &str) -> PathBuf {
        let digits = digest.rsplit(':').next().unwrap();
        self.folder
            .path()
            .join(format!("docker/registry/v2/blobs/sha256/{}/{digits}/data", &digits[..2]))
    }
}
