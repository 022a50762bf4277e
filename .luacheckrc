std = "lua51"
files["config/argocd"] = { read_globals = { "obj" } }
