# Set-up shared by the scripts beside this file, which source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

fail() {
    echo "$1" >&2
    exit 2
}

# The major version of the Java that Spark would start, or nothing if there is none that runs.
java_version() {
    "${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | sed -nE 's/.* version "(1\.)?([0-9]+).*/\2/p' || true
}

require_java() {
    local version place="on PATH" fix="Install Java 17, and put it on PATH or set JAVA_HOME."
    version=$(java_version)
    [[ -z ${JAVA_HOME:-} ]] || place="in JAVA_HOME ($JAVA_HOME)"
    [[ -n $version ]] || fail "Spark needs Java, and there is none $place. $fix"
    ((version >= 17)) || fail "Spark needs Java 17 or later, and the one $place is Java $version. $fix"
}

# The oldest supported Python comes first, because every pinned package has a wheel for it.
find_python() {
    local candidate candidates=(python3.11 python3.12 python3 python3.13 python3.14 python)
    [[ -z ${PYTHON:-} ]] || candidates=("$PYTHON")
    for candidate in "${candidates[@]}"; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    fail "spark_fair needs Python 3.11 or later, and ${PYTHON:-PATH} gives none. Install it, or set PYTHON to its path."
}

# prepare FOLDER CONSTRAINTS [EXTRAS]: a virtual environment in the checkout, with the package installed.
prepare() {
    local extras=${3:-}
    install_once "$1" "${extras:-package}" "$(cat "$root/pyproject.toml" "$root/constraints/$2" | cksum)" \
        --constraint "constraints/$2" --editable ".${extras:+[$extras]}"
}

# prepare_tool NAME: .venv-NAME, with exactly the packages of constraints/NAME.txt.
prepare_tool() {
    # The tests import a small part of these, so compiling all of it would be most of the time.
    install_once ".venv-$1" "$1" "$(cksum <"$root/constraints/$1.txt")" \
        --no-compile --no-deps --requirement "constraints/$1.txt"
}

# install_once FOLDER LABEL CHECKSUM PIP_ARGUMENT...: unless that label was last installed with that checksum.
install_once() {
    local venv=$root/$1 stamp=$root/$1/installed-$2 wanted="$root $3" python
    if [[ -x $venv/bin/python && -f $stamp && $(<"$stamp") == "$wanted" ]]; then
        return
    fi
    if ! "$venv/bin/python" -m pip --version &>/dev/null; then
        python=$(find_python) || exit
        "$python" -m venv --clear "$venv" &>/dev/null ||
            fail "$python cannot make a virtual environment in $venv. On Debian or Ubuntu, install python3-venv."
    fi
    echo "Installing into $1. The first time takes a few minutes." >&2
    (cd "$root" && "$venv/bin/python" -m pip install -qq --disable-pip-version-check "${@:4}" >&2) ||
        fail "pip could not install into $1; its reasons are above."
    echo "$wanted" >"$stamp"
}

# use FOLDER: Spark and its workers come from this environment, whatever other Spark the machine has.
use() {
    unset SPARK_HOME SPARK_REMOTE SPARK_CONF_DIR PYSPARK_DRIVER_PYTHON PYSPARK_SUBMIT_ARGS PYTHONPATH
    export PATH=$root/$1/bin:$PATH PYSPARK_PYTHON=$root/$1/bin/python
}

# What the tests and checks import, on each version of Spark.
spark4_extras=test,references,lint,connect,plot,mlflow
spark35_extras=test,plot
# Programs that the deployment tests run, each in an environment of its own.
tools=(airflow mlflow-oldest mlflow-newest floors)

# The jars and the S3 server of the deployment tests.
prepare_servers() {
    mvn --quiet --batch-mode --file "$root/tests/deployment/pom.xml"
    [[ -x $root/.servers/bin/weed ]] ||
        micromamba create --quiet --yes --prefix "$root/.servers" --channel conda-forge seaweedfs=4.18
}
