"""The providers that Hermes knows by name, with the addresses and variables that it uses for them."""

from typing import NamedTuple


class Provider(NamedTuple):
    url: str
    keys: str  # the variables that may hold its key, in order
    url_variable: str = ""
    aliases: str = ""
    preset: str = ""  # our provider of the same service, if there is one


# The order is the one in which Hermes' `auto` provider looks for a key.
PROVIDERS = {
    "openrouter": Provider(
        "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "OPENROUTER_BASE_URL", "or", "openrouter"
    ),
    "openai-api": Provider("https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL", "openai", "openai"),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta",
        "GOOGLE_API_KEY GEMINI_API_KEY",
        "GEMINI_BASE_URL",
        "google google-gemini google-ai-studio",
        "gemini",
    ),
    "zai": Provider(
        "https://api.z.ai/api/paas/v4", "GLM_API_KEY ZAI_API_KEY Z_AI_API_KEY", "GLM_BASE_URL", "glm z-ai z.ai zhipu"
    ),
    "kimi-coding": Provider(
        "https://api.moonshot.ai/v1",
        "KIMI_API_KEY KIMI_CODING_API_KEY",
        "KIMI_BASE_URL",
        "kimi kimi-for-coding moonshot",
    ),
    "kimi-coding-cn": Provider("https://api.moonshot.cn/v1", "KIMI_CN_API_KEY", "", "kimi-cn moonshot-cn"),
    "stepfun": Provider(
        "https://api.stepfun.ai/step_plan/v1", "STEPFUN_API_KEY", "STEPFUN_BASE_URL", "step stepfun-coding-plan"
    ),
    "arcee": Provider("https://api.arcee.ai/api/v1", "ARCEEAI_API_KEY", "ARCEE_BASE_URL", "arcee-ai arceeai"),
    "gmi": Provider("https://api.gmi-serving.com/v1", "GMI_API_KEY", "GMI_BASE_URL", "gmi-cloud gmicloud"),
    "minimax": Provider("https://api.minimax.io/anthropic", "MINIMAX_API_KEY", "MINIMAX_BASE_URL", "mini-max"),
    "anthropic": Provider(
        "https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "claude claude-code", "anthropic"
    ),
    "alibaba": Provider(
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "DASHSCOPE_API_KEY",
        "DASHSCOPE_BASE_URL",
        "dashscope alibaba-cloud qwen-dashscope",
    ),
    "alibaba-coding-plan": Provider(
        "https://coding-intl.dashscope.aliyuncs.com/v1",
        "ALIBABA_CODING_PLAN_API_KEY DASHSCOPE_API_KEY",
        "ALIBABA_CODING_PLAN_BASE_URL",
        "alibaba-coding dashscope-coding",
    ),
    "minimax-cn": Provider(
        "https://api.minimaxi.com/anthropic", "MINIMAX_CN_API_KEY", "MINIMAX_CN_BASE_URL", "minimax-china"
    ),
    "deepseek": Provider(
        "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL", "deepseek-chat", "deepseek"
    ),
    "xai": Provider("https://api.x.ai/v1", "XAI_API_KEY", "XAI_BASE_URL", "x-ai x.ai grok"),
    "nvidia": Provider("https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY", "NVIDIA_BASE_URL", "nvidia-nim"),
    "opencode-zen": Provider(
        "https://opencode.ai/zen/v1", "OPENCODE_ZEN_API_KEY", "OPENCODE_ZEN_BASE_URL", "opencode zen"
    ),
    "opencode-go": Provider(
        "https://opencode.ai/zen/go/v1", "OPENCODE_GO_API_KEY", "OPENCODE_GO_BASE_URL", "go opencode-go-sub"
    ),
    "kilocode": Provider(
        "https://api.kilo.ai/api/gateway", "KILOCODE_API_KEY", "KILOCODE_BASE_URL", "kilo kilo-code kilo-gateway"
    ),
    "huggingface": Provider(
        "https://router.huggingface.co/v1", "HF_TOKEN", "HF_BASE_URL", "hf hugging-face huggingface-hub"
    ),
    "xiaomi": Provider("https://api.xiaomimimo.com/v1", "XIAOMI_API_KEY", "XIAOMI_BASE_URL", "mimo xiaomi-mimo"),
    "tencent-tokenhub": Provider(
        "https://tokenhub.tencentmaas.com/v1",
        "TOKENHUB_API_KEY",
        "TOKENHUB_BASE_URL",
        "tencent tokenhub tencent-cloud tencentmaas",
    ),
    "ollama-cloud": Provider("https://ollama.com/v1", "OLLAMA_API_KEY", "OLLAMA_BASE_URL"),
    "azure-foundry": Provider("", "AZURE_FOUNDRY_API_KEY", "AZURE_FOUNDRY_BASE_URL", "azure azure-ai azure-ai-foundry"),
    "deepinfra": Provider(
        "https://api.deepinfra.com/v1/openai", "DEEPINFRA_API_KEY", "DEEPINFRA_BASE_URL", "deep-infra deepinfra-ai"
    ),
    "fireworks": Provider("https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY", "", "fireworks-ai fw"),
    "novita": Provider("https://api.novita.ai/openai/v1", "NOVITA_API_KEY", "NOVITA_BASE_URL", "novita-ai novitaai"),
    "upstage": Provider("https://api.upstage.ai/v1", "UPSTAGE_API_KEY", "UPSTAGE_BASE_URL", "solar"),
    "groq": Provider("https://api.groq.com/openai/v1", "GROQ_API_KEY", preset="groq"),
    "mistral": Provider("https://api.mistral.ai/v1", "MISTRAL_API_KEY", preset="mistral"),
    "lmstudio": Provider("http://127.0.0.1:1234/v1", "LM_API_KEY", "LM_BASE_URL", "lm-studio"),
    "bedrock": Provider("", "", "", "aws aws-bedrock amazon-bedrock amazon", "bedrock"),
    "vertex": Provider("", "", "", "google-vertex vertex-ai gcp-vertex", "vertex"),
    "ollama": Provider("", "", preset="ollama"),
    "custom": Provider("", "OPENAI_API_KEY", "OPENAI_BASE_URL", "local vllm llamacpp llama.cpp llama-cpp"),
}
MAY_LACK_A_KEY = ("lmstudio", "bedrock", "vertex", "ollama", "custom")
NEVER_AUTOMATIC = ("groq", "mistral", *MAY_LACK_A_KEY)
LOGINS = r"nous.*|.*codex|.*copilot.*|github.*|.*oauth.*|qwen(-portal|-cli)?|minimax-(portal|global)"
KIMI_CODE = "https://api.kimi.com/coding"  # where a key that begins with sk-kimi- belongs
# OpenCode serves each family of models in its maker's format.
FORMATS_BY_MODEL = {
    "opencode-zen": {"claude-": "anthropic", "qwen": "anthropic", "gpt-": "responses"},
    "opencode-go": {"minimax-": "anthropic", "qwen": "anthropic"},
}


def canonical(name: str) -> str:
    name = name.strip().lower().replace("_", "-")
    return next((key for key, provider in PROVIDERS.items() if name in provider.aliases.split()), name)
