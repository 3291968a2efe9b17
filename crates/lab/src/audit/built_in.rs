//! The targets in `targets/`, and the files that each needs, as part of the binary.

/// Names and contents.
pub(super) type Files = &'static [(&'static str, &'static str)];

macro_rules! embed {
    ($folder:literal $(, $file:literal)*) => {(
        include_str!(concat!("../../targets/", $folder, "/target.toml")),
        &[$(($file, include_str!(concat!("../../targets/", $folder, "/", $file)))),*],
    )};
}

/// An example agent from `sdks/`, on the stock store and sender or on the adapter.
macro_rules! agent {
    ($name:literal, $language:literal, $wiring:literal, $files:expr) => {
        (
            concat!(
                "name = '",
                $name,
                "'\n",
                include_str!(concat!("../../targets/agents/", $language, ".toml")),
                include_str!(concat!("../../targets/agents/", $wiring, ".toml")),
            ),
            $files,
        )
    };
}

/// Each target file, with its other files.
pub(super) const BUILT_IN: &[(&str, Files)] = &[
    embed!("lasthop"),
    embed!("go", "main.go", "go.mod", "go.sum"),
    embed!("python", "driver.py"),
    embed!("js", "driver.mjs"),
    embed!("rust", "driver.rs"),
    agent!("go-agent", "go", "stock", GO_SDK),
    agent!("python-agent", "python", "stock", PYTHON_SDK),
    agent!("js-agent", "js", "stock", JS_SDK),
    agent!("go-lasthop", "go", "adapter", GO_SDK),
    agent!("python-lasthop", "python", "adapter", PYTHON_SDK),
    agent!("js-lasthop", "js", "adapter", JS_SDK),
    embed!("contextforge"),
];

macro_rules! sdk {
    ($language:literal: $($file:literal)*) => {
        &[$(($file, include_str!(concat!("../../targets/sdks/", $language, "/", $file)))),*]
    };
}

const GO_SDK: Files = sdk!("go":
    "go.mod" "go.sum" "lasthop.go" "outbox.go" "sender.go" "service.go" "store.go"
    "proxy/proxy.go" "examples/agent/main.go" "examples/agent/push.go"
);
const PYTHON_SDK: Files = sdk!("python":
    "pyproject.toml" "examples/agent.py" "examples/push.py" "src/lasthop/__init__.py"
    "src/lasthop/_adapter.py" "src/lasthop/_executor.py" "src/lasthop/_outbox.py"
    "src/lasthop/_sender.py" "src/lasthop/_service.py" "src/lasthop/_store.py"
    "src/lasthop/_traces.py"
);
const JS_SDK: Files = sdk!("js":
    "package.json" "package-lock.json" "tsconfig.json" "examples/agent.mjs" "examples/push.mjs"
    "src/index.ts" "src/outbox.ts" "src/sender.ts" "src/service.ts" "src/store.ts"
);
