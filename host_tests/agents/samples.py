"""Events in the shape that each CLI prints, cut down to the fields that matter."""


def claude_says(text, **more):
    return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}, **more}


def claude_runs(command):
    return {
        "type": "assistant",
        "message": {"content": [{"type": "tool_use", "name": "Bash", "input": {"command": command}}]},
    }


def claude_result(text="Done.", **more):
    return {"type": "result", "subtype": "success", "is_error": False, "result": text, "total_cost_usd": 0.25, **more}


def claude_fails(text, category, status=None, **more):
    return [claude_says(text, error=category), claude_result(text, is_error=True, api_error_status=status, **more)]


def claude_retries(attempt, status, category):
    return {"type": "system", "subtype": "api_retry", "attempt": attempt, "error_status": status, "error": category}


def claude_limit(status, resets_at):
    return {"type": "rate_limit_event", "rate_limit_info": {"status": status, "resetsAt": resets_at}}


def codex_says(text):
    return {"type": "item.completed", "item": {"type": "agent_message", "text": text}}


def codex_runs(command):
    return {"type": "item.started", "item": {"type": "command_execution", "command": command}}


def codex_error(message):
    return {"type": "error", "message": message}


def codex_fails(message):
    return [codex_error(message), {"type": "turn.failed", "error": {"message": message}}]


CODEX_COMPLETED = {
    "type": "turn.completed",
    "usage": {"input_tokens": 900, "cached_input_tokens": 300, "output_tokens": 40},
}


def opencode_says(text):
    return {"type": "text", "part": {"text": text}}


def opencode_step(reason):
    tokens = {"input": 300, "output": 15, "reasoning": 5, "cache": {"read": 100, "write": 50}}
    return {"type": "step_finish", "part": {"reason": reason, "cost": 0.125, "tokens": tokens}}


def opencode_fails(message, status=None, name="APIError"):
    return [{"type": "error", "error": {"name": name, "data": {"message": message, "statusCode": status}}}]


def gemini_says(text, role="assistant"):
    return {"type": "message", "role": role, "content": text, "delta": True}


def gemini_fails(message, kind="Error"):
    return [{"type": "result", "status": "error", "error": {"type": kind, "message": message}}]


GEMINI_SUCCESS = {"type": "result", "status": "success", "stats": {"input_tokens": 900, "output_tokens": 40}}
