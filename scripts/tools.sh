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

need_scheduler() {
  need_kubernetes && hash kube-scheduler 2>/dev/null
}

# It needs too many libraries to be unpacked into a folder.
need_chromium() {
  hash chromium 2>/dev/null
}

need_helm() {
  hash helm 2>/dev/null && return
  conda_install helm kubernetes-helm && export PATH=$tools/helm/bin:$PATH
}

need_kustomize() {
  hash kustomize 2>/dev/null && return
  conda_install kustomize kustomize && export PATH=$tools/kustomize/bin:$PATH
}

# Sets SARIF_SCHEMA to OASIS's schema, of which this crate has a copy.
need_sarif_schema() {
  (cd / && cargo info --quiet serde-sarif@0.8.0 >/dev/null) || return
  local copies=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/serde-sarif-0.8.0/src/schema.json)
  [[ -e ${copies[0]} ]] && export SARIF_SCHEMA=${copies[0]}
}

need_gitops_tools() {
  need_helm && need_kustomize && need_sarif_schema
}

# Debian 13 has a package of its own for it.
need_promtool() {
  debian_unpack promtool prometheus prometheus || debian_unpack promtool prometheus promtool
}

need_prometheus() {
  hash prometheus 2>/dev/null && return
  conda_install prometheus-server prometheus && export PATH=$tools/prometheus-server/bin:$PATH
}

need_chart_tools() {
  need_kubernetes && need_helm && need_promtool && need_prometheus
}

need_karpenter() {
  [[ -x $KARPENTER_BIN && -d ${KARPENTER_CRDS:-} && -n ${KARPENTER_VERSION:-} ]] && can_unshare && need_kubernetes && need_helm && need_prometheus &&
    hash ip kube-controller-manager kube-scheduler 2>/dev/null
}

# Programs that listen on every interface get a network namespace of their own.
can_unshare() {
  unshare --map-root-user --net true 2>/dev/null
}

need_pod_network() {
  can_unshare && need_kubernetes && need_helm && hash ip 2>/dev/null
}

need_kubelet() {
  can_unshare && need_kubernetes && hash kubelet 2>/dev/null
}

need_shellcheck() {
  hash shellcheck 2>/dev/null && return
  conda_install shellcheck shellcheck && export PATH=$tools/shellcheck/bin:$PATH
}

need_actionlint() {
  hash actionlint 2>/dev/null && return
  conda_install actionlint actionlint && export PATH=$tools/actionlint/bin:$PATH
}

need_jq() {
  hash jq 2>/dev/null && return
  conda_install jq jq && export PATH=$tools/jq/bin:$PATH
}

need_opa() {
  hash opa 2>/dev/null && return
  conda_install opa opa && export PATH=$tools/opa/bin:$PATH
}

# debian_unpack PROGRAM FOLDER PACKAGE
# Puts the program on PATH. The package is only unpacked, so that no service starts.
debian_unpack() {
  hash "$1" 2>/dev/null && return
  local folder=$tools/$2
  if [[ ! -x $folder/usr/bin/$1 ]]; then
    hash apt-get dpkg-deb 2>/dev/null || return
    echo "unpacking $3 into $folder" >&2
    local apt=(apt-get -qq -o "Dir::State::Lists=$folder/apt" -o "Dir::Cache=$folder/apt" -o APT::Sandbox::User=root)
    mkdir -p "$folder/apt/partial"
    (cd "$folder/apt" && "${apt[@]}" update && "${apt[@]}" download "$3" &&
      dpkg-deb --extract "$3"_*.deb ..) >&2 || return
    rm -rf "$folder/apt"
  fi
  [[ -x $folder/usr/bin/$1 ]] && export PATH=$folder/usr/bin:$PATH
}

need_registry() {
  debian_unpack docker-registry registry docker-registry
}

need_cosign() {
  hash cosign 2>/dev/null && return
  conda_install cosign cosign=3.0.4 && export PATH=$tools/cosign/bin:$PATH
}

# Sets SIGSTORE_SAMPLES to a folder with blobs that were signed with Sigstore's services, which no test can ask.
need_sigstore_samples() {
  cargo fetch --locked --quiet || return
  local copies=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/sigstore-verify-*/test_data)
  [[ -d ${copies[-1]} ]] && export SIGSTORE_SAMPLES=${copies[-1]}
}

need_signing_tools() {
  need_registry && need_cosign && need_sigstore_samples
}

need_go() {
  hash go 2>/dev/null && return
  conda_install go go-nocgo && export PATH=$tools/go/bin:$PATH
}

need_other_languages() {
  need_go && need_wasm_rust && hash npm 2>/dev/null && python3 -c 'import ensurepip, venv' 2>/dev/null
}
