# shellcheck shell=bash
# Finds the tools that tests and guest builds need, or installs them into .tools/.
# Source it from the project's root. Each function fails when its tool cannot be had.

tools=$PWD/.tools

# conda_install FOLDER PACKAGE...
conda_install() {
  local folder=$tools/$1
  shift
  [[ -e $folder/.complete ]] && return
  command -v micromamba >/dev/null || return
  echo "installing $* into $folder" >&2
  rm -rf "$folder"
  micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >&2 &&
    touch "$folder/.complete"
}

has_wasm_target() {
  [[ -d $(rustc --print target-libdir --target wasm32-unknown-unknown 2>/dev/null) ]]
}

# Sets GUEST_PATH to a PATH whose cargo can build for wasm32-unknown-unknown. It is kept apart
# from PATH so that the host is always built with the user's own toolchain.
need_wasm_rust() {
  export GUEST_PATH=$PATH
  has_wasm_target && return
  if conda_install rust-wasm rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0; then
    GUEST_PATH=$tools/rust-wasm/bin:$PATH
  else
    command -v rustup >/dev/null && rustup target add wasm32-unknown-unknown >&2
  fi
}

# Puts etcd, kube-apiserver and kubectl on PATH.
need_kubernetes() {
  hash etcd kube-apiserver kubectl 2>/dev/null && return
  conda_install kubernetes etcd kubernetes-server=1.34.3 kubernetes-client=1.34.3 &&
    export PATH=$tools/kubernetes/bin:$PATH
}

# Programs that listen on every interface get a network namespace of their own.
can_unshare() {
  unshare --map-root-user --net true 2>/dev/null
}

need_kubelet() {
  can_unshare && need_kubernetes && hash kubelet 2>/dev/null
}

need_shellcheck() {
  hash shellcheck 2>/dev/null && return
  conda_install shellcheck shellcheck && export PATH=$tools/shellcheck/bin:$PATH
}

# Puts docker-registry on PATH. Debian's package is only unpacked, so that no service starts.
need_registry() {
  hash docker-registry 2>/dev/null && return
  local folder=$tools/registry
  if [[ ! -x $folder/usr/bin/docker-registry ]]; then
    hash apt-get dpkg-deb 2>/dev/null || return
    echo "unpacking docker-registry into $folder" >&2
    local apt=(apt-get -qq -o "Dir::State::Lists=$folder/apt" -o "Dir::Cache=$folder/apt" -o APT::Sandbox::User=root)
    mkdir -p "$folder/apt/partial"
    (cd "$folder/apt" && "${apt[@]}" update && "${apt[@]}" download docker-registry &&
      dpkg-deb --extract docker-registry_*.deb ..) >&2 || return
    rm -rf "$folder/apt"
  fi
  export PATH=$folder/usr/bin:$PATH
}

need_other_languages() {
  hash npm 2>/dev/null && python3 -c 'import ensurepip, venv' 2>/dev/null
}
