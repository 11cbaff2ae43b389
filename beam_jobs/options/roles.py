"""The one table of the roles that flags give to columns, and what follows from each."""

from dataclasses import dataclass

from readers.options import Columns, ColumnUse
from tfrecord_io.schema import Role


@dataclass(frozen=True, kw_only=True)
class ColumnRole(ColumnUse):
    """A role that a flag gives to columns. The inherited fields say how the columns are read."""

    option: str
    one_column: bool = False  # the flag takes no list or range
    one_value: bool = False  # a column of lists is refused
    constant: bool = False  # its value may not vary within a sequence
    outside_stacks: bool = False  # a range in --stack skips it
    stored_as: Role | None = None  # the feature's role in the manifest

    @property
    def flag(self) -> str:
        return "--" + self.option.replace("_", "-")


# fmt: off
#: Joined columns are stored in this order, so a change of it changes the shards' bytes.
ROLES = (
    LABEL := ColumnRole(option="label", categorical=True, required="label", one_column=True,
                        outside_stacks=True),
    SOURCE := ColumnRole(option="source", one_column=True, stored_as="source"),
    TARGET := ColumnRole(option="target", one_column=True, outside_stacks=True, stored_as="target"),
    SEQUENCE_ID := ColumnRole(option="sequence_id", categorical=True, required="sequence id",
                              one_value=True, outside_stacks=True, stored_as="id"),
    ORDER_BY := ColumnRole(option="order_by", ordered=True, one_value=True, outside_stacks=True),
    CONTEXT := ColumnRole(option="context", constant=True, stored_as="feature"),
    GROUP_BY := ColumnRole(option="group_by", categorical=True, required="group", one_value=True,
                           constant=True, outside_stacks=True, stored_as="group"),
    JOIN_ON := ColumnRole(option="join_on", categorical=True, required="join key",
                          one_value=True, outside_stacks=True),
    SPLIT_BY_HASH := ColumnRole(option="split_by_hash", categorical=True, one_value=True,
                                constant=True, stored_as="id"),
    SPLIT_BY_TIME := ColumnRole(option="split_by_time", ordered=True, one_value=True,
                                outside_stacks=True, stored_as="time"),
    SPLIT_COLUMN := ColumnRole(option="split_column", categorical=True, required="split",
                               one_column=True, one_value=True, constant=True,
                               outside_stacks=True, stored_as="split"),
    ID := ColumnRole(option="id", categorical=True, one_value=True, outside_stacks=True,
                     stored_as="id"),
    WEIGHT := ColumnRole(option="weight", one_column=True, one_value=True, outside_stacks=True,
                         stored_as="weight"),
)
# fmt: on

#: Where a column has several roles, it is stored as the one that comes last here.
_PRECEDENCE = ("id", "group", "time", "split", "weight", "feature", "source", "target")


class RoleColumns(dict[ColumnRole, Columns]):
    """The columns of each role; none where its flag was not given.

    `Spec.roles` has the names that the user wrote, and `Schema.roles` those of the tables. For a
    time in several columns, the combined column comes first.
    """

    def __missing__(self, role: ColumnRole) -> Columns:
        return ()

    def one(self, role: ColumnRole) -> str | None:
        return self[role][0] if self[role] else None

    def having(self, trait: str) -> Columns:
        """Returns the columns of every role for which this field of ColumnRole is true."""
        return tuple(name for role in self if getattr(role, trait) for name in self[role])

    def stored_as(self) -> dict[str, Role]:
        """Returns the manifest's role for each column that has one."""
        ranked = (role for kind in _PRECEDENCE for role in self if role.stored_as == kind)
        return {name: role.stored_as for role in ranked if role.stored_as for name in self[role]}
