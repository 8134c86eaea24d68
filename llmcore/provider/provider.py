"""A provider: where requests go, how they are signed, and what is known of its models."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypedDict, Unpack

import attrs
from attrs import field, frozen
from typing_extensions import TypeVar

from llmcore.errors import bad_argument, checking_arguments
from llmcore.keywords import BehaviourOptions, refuse_unknown, sequence_of
from llmcore.values import Duration, JSONObject, Request
from llmcore.values.fields import to_seconds

from .capabilities import Capabilities, Correction
from .context import Context
from .hooks import Hooks
from .http import Authenticator, bearer
from .json_check import ShapeError, checker
from .model import Model
from .model_options import ModelOptions, stream_in, timeouts_in
from .patch import Patch, in_order
from .protocol import Protocol
from .rate_limit import RateLimit
from .slots import Fragment, Slot

if TYPE_CHECKING:
    import httpx

ApiKey: TypeAlias = str | Callable[[], Awaitable[str]]
"""A key, or an async function that returns one and is asked before each attempt."""

IdT = TypeVar("IdT", bound=str, default=Any)
OptionsT = TypeVar("OptionsT", bound=Mapping[str, object], default=Any)
ToolsT = TypeVar("ToolsT", default=Any)


class NoOptions(TypedDict):
    """The options of a provider that has none."""


def options_as_extensions(options: JSONObject, _: Context) -> Iterable[Fragment]:
    """The usual way to lower a provider's options: as they are, into the body."""
    return [Fragment(Slot.EXTENSIONS, options)]


def _to_protocols(given: Iterable[Protocol] | Mapping[str, Protocol]) -> tuple[Protocol, ...]:
    listed = given.values() if isinstance(given, Mapping) else given
    protocols = tuple(listed) if isinstance(listed, Iterable) else ()
    if not (protocols and all(isinstance(protocol, Protocol) for protocol in protocols)) or (
        isinstance(given, Mapping) and list(given) != [protocol.id for protocol in protocols]
    ):
        raise bad_argument("protocols must be a list of Protocol values, or a mapping from each one's own id to it")
    return protocols


@frozen(kw_only=True, repr=False)
class Provider(Generic[IdT, OptionsT, ToolsT]):
    """An immutable description of a provider. Use `configure` and `model`; defining one is experimental.

    - `protocols`: those it speaks. The first is the default, unless `protocol_for` picks an id by model family.
    - `base_url`: with the version. A function of the model may read `settings` and the environment.
    - `default_headers`: gives the headers that go under those of `configure`. It may read the environment.
    - `env`: the variables that may hold the key, by priority. `key_required`: whether a call fails without one.
    - `authenticate`: gives the headers for an `AuthRequest`, sync or async, before each attempt. The default is
      `bearer`. Their values are treated as secrets.
    - `settings`: further keywords of `configure`, such as `region`, with their defaults.
    - `options`: the `TypedDict` of its own request options, which `lower_options` puts into the body: by default,
      as they are.
    - `catalog`: capability overrides by model id. `corrections` go on top, by family.
    - `regional_urls`: a regular expression for the addresses at which the price factor `"regional"` applies.
    - `tools`: the constructors of its hosted tools.

    The type parameters are the known model ids, the options and the type of `tools`.
    """

    id: str
    protocols: tuple[Protocol, ...] = field(converter=_to_protocols)
    protocol_for: Callable[[str], str] | None = None
    base_url: str | Callable[[Model], str] | None = None
    default_headers: Callable[[], Mapping[str, str]] = dict
    env: tuple[str, ...] = field(default=(), converter=tuple[str, ...])
    key_required: bool = True
    authenticate: Authenticator = bearer
    settings: Mapping[str, Any] = field(factory=dict)
    options: Any = NoOptions
    lower_options: Callable[[JSONObject, Context], Iterable[Fragment]] = options_as_extensions
    catalog: Mapping[str, Mapping[str, object]] = field(factory=dict)
    corrections: tuple[Correction, ...] = field(default=(), converter=tuple[Correction, ...])
    patches: tuple[Patch, ...] = field(default=(), converter=tuple[Patch, ...])
    tools: ToolsT = field(default=None)
    regional_urls: str | None = None

    api_key: ApiKey | None = None
    headers: Mapping[str, str] = field(factory=dict)
    transport: "httpx.AsyncBaseTransport | None" = None
    hooks: tuple[Hooks, ...] = field(default=(), converter=tuple[Hooks, ...])
    capabilities: tuple[Mapping[str, object], ...] = ()
    connect_timeout: float | None = None
    rate_limit: RateLimit | None = None

    def __repr__(self) -> str:
        return f"<Provider {self.id}>"

    def __hash__(self) -> int:
        return hash(self.id)

    @classmethod
    def define(cls, id: str, **description: Any) -> Self:
        """Describe a provider with the fields above. A compatible host needs `protocols`, `base_url` and `env`."""
        refuse_unknown("provider field", description, attrs.fields_dict(cls))
        if not description.get("protocols"):
            raise bad_argument(f"the provider {id!r} needs protocols")
        return cls(id=id, **description)

    def with_(self, **fields: Any) -> Self:
        """A copy with these fields replaced. Experimental.

        As a list, `protocols` replaces them all. As a mapping by id, it replaces or adds those and keeps the rest.
        """
        refuse_unknown("provider field", fields, attrs.fields_dict(type(self)))
        if isinstance(protocols := fields.get("protocols"), Mapping):
            fields["protocols"] = {**{protocol.id: protocol for protocol in self.protocols}, **protocols}
        return attrs.evolve(self, **fields)

    def configure(
        self,
        *,
        api_key: ApiKey | None = None,
        base_url: str | None = None,
        headers: Mapping[str, str] | None = None,
        transport: "httpx.AsyncBaseTransport | None" = None,
        capabilities: Mapping[str, object] | None = None,
        hooks: Hooks | Sequence[Hooks] | None = None,
        connect_timeout: Duration | None = None,
        rate_limit: RateLimit | None = None,
        **settings: Any,
    ) -> Self:
        """A copy of this provider with its own address, key or connection. What is not given stays as it is.

        Args:
            api_key: A string, or an async function that is asked before each attempt, for tokens that expire. By
                default it is read from the environment when a request is sent.
            base_url: The address with its version, as in `.../v1`.
            headers: Sent with every request.
            transport: Replaces llmcore's connection pool. You close it.
            capabilities: Overrides what llmcore knows of every model here, by the field names of `Capabilities`.
            hooks: Run for every model here.
            connect_timeout: Seconds for DNS, TCP, a proxy's tunnel and TLS together: 10 by default.
            rate_limit: Holds each model's calls to a limit from the start. Without it they slow down after a 429.
            **settings: This provider's own, such as Bedrock's `region`.

        Raises:
            InvalidRequestError: An argument is unknown or has a wrong value.
        """
        refuse_unknown(f"{self.id} setting", settings, {*self.settings, "api_key", "base_url", "headers", "transport"})
        if not (api_key is None or isinstance(api_key, str) or callable(api_key)):
            raise bad_argument("api_key must be a string or an async function")
        if not (transport is None or hasattr(transport, "handle_async_request")):
            raise bad_argument("transport must be an httpx.AsyncBaseTransport")
        if not isinstance(rate_limit, RateLimit | None):
            raise bad_argument("rate_limit must be a RateLimit(requests=..., tokens=...)")
        with checking_arguments():
            Capabilities().override(capabilities)
            seconds = None if connect_timeout is None else to_seconds("connect_timeout", connect_timeout)
        return attrs.evolve(
            self,
            api_key=self.api_key if api_key is None else api_key,
            base_url=self.base_url if base_url is None else str(base_url),
            headers=_with_headers(self.headers, headers or {}),
            transport=transport or self.transport,
            capabilities=(*self.capabilities, capabilities) if capabilities else self.capabilities,
            hooks=self.hooks + sequence_of(Hooks, "hooks", hooks),
            connect_timeout=self.connect_timeout if seconds is None else seconds,
            rate_limit=rate_limit or self.rate_limit,
            settings={**self.settings, **{name: value for name, value in settings.items() if value is not None}},
        )

    def model(
        self,
        id: IdT | str,
        *,
        protocol: str | None = None,
        like: IdT | str | None = None,
        provider: OptionsT | None = None,
        **defaults: Unpack[ModelOptions],
    ) -> Model:
        """A model of this provider, with defaults for the calls that use it. It needs no network and no key.

        Args:
            id: The name that is sent to the provider. It can be any string.
            protocol: The id of one of the provider's protocols, such as `"openai-chat"`, instead of its default.
            like: Which model this really is, if `id` does not say, as with a deployment name or an ARN.
            provider: The provider's own options.
            **defaults: Options that a request or a call may override. See `ModelOptions`.

        Raises:
            InvalidRequestError: An argument is unknown or has a wrong value.
        """
        if not (isinstance(id, str) and id.strip() and id.isprintable()):
            raise bad_argument(f"a model id must be one line of text, not {id!r}")
        refuse_unknown("model default", defaults, ModelOptions.__annotations__)
        given: dict[str, Any] = {name: value for name, value in defaults.items() if value is not None}
        family = like or id
        wire = self._protocol(protocol, family.lower())
        with checking_arguments():
            return Model(
                provider=self,
                id=id,
                family=family.lower(),
                protocol=wire,
                capabilities=self._capabilities(family, wire).override(given.get("capabilities")),
                defaults=Request(**{name: given[name] for name in given.keys() & _REQUEST_DEFAULTS}),
                options=self.check_options(provider),
                hooks=self.hooks + sequence_of(Hooks, "hooks", given.get("hooks")),
                patches=in_order(wire.patches + self.patches + sequence_of(Patch, "patches", given.get("patches"))),
                timeouts=timeouts_in(given),
                stream=stream_in(given, True),
            )

    def chat(
        self, id: IdT | str, *, like: str | None = None, provider: OptionsT | None = None, **rest: Unpack[ModelOptions]
    ) -> Model:
        """`model` on the `openai-chat` protocol."""
        return self.model(id, protocol="openai-chat", like=like, provider=provider, **rest)

    def responses(
        self, id: IdT | str, *, like: str | None = None, provider: OptionsT | None = None, **rest: Unpack[ModelOptions]
    ) -> Model:
        """`model` on the `openai-responses` protocol."""
        return self.model(id, protocol="openai-responses", like=like, provider=provider, **rest)

    def check_options(self, options: Mapping[str, object] | None) -> dict[str, Any]:
        """The `provider=` options that are set. Raises `InvalidRequestError` for an unknown key or a wrong type."""
        if options is None:
            return {}
        if not isinstance(options, Mapping):
            raise bad_argument(f"provider must be a mapping of {self.id}'s own options")
        refuse_unknown(f"{self.id} provider option", options, self.options.__annotations__)
        given = {name: value for name, value in options.items() if value is not None}
        try:
            checker(self.options)(given)
        except ShapeError as error:
            raise bad_argument(f"provider{str(error).removeprefix('$')}") from None
        return given

    def _protocol(self, id: str | None, family: str) -> Protocol:
        spoken = {protocol.id: protocol for protocol in self.protocols}
        id = id or (self.protocol_for(family) if self.protocol_for else self.protocols[0].id)
        if id not in spoken:
            raise bad_argument(f"{self.id} does not speak the protocol {id!r}, only {', '.join(spoken)}")
        return spoken[id]

    def _capabilities(self, family: str, protocol: Protocol) -> Capabilities:
        corrections = [
            correction.overrides
            for correction in self.corrections
            if correction.protocol in (None, protocol.id) and re.search(correction.pattern, family.lower())
        ]
        unsent = {"native": dict.fromkeys(protocol.lacks, False)}
        return Capabilities().override(
            unsent, protocol.capabilities, self.catalog.get(family), *corrections, *self.capabilities
        )


_REQUEST_DEFAULTS = {*BehaviourOptions.__annotations__, "tools"}


def _with_headers(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """The new ones go last, since the last of a name's spellings is the one that is sent."""
    kept = {name: value for name, value in old.items() if name not in new}
    return {**kept, **new}
