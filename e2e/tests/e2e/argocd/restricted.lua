-- Runs a health script as Argo CD runs one from argocd-cm, and prints a status and a message for each object.
-- Usage: lua restricted.lua SCRIPT OBJECTS, where the file OBJECTS returns a list.

local script, objects = assert(loadfile(arg[1])), dofile(arg[2])

-- So that `text:find()` fails too.
debug.setmetatable("", nil)

for _, object in ipairs(objects) do
  local globals = { obj = object, table = table, os = { time = os.time, date = os.date } }
  for _, name in ipairs({ "assert", "error", "ipairs", "next", "pairs", "select", "tonumber", "tostring", "type" }) do
    globals[name] = _G[name]
  end
  local health = setfenv(script, globals)()
  io.write(health.status, "\0", health.message, "\0")
end
