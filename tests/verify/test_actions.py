"""APIs that send every call to one path, as AWS's do, with botocore as the client."""

import botocore.session
import httpx
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from mergebot.verification.trials.exchanges import exchange, reads, repeats
from mergebot.verification.trials.proxy import Recording, proxying


def call(body, answer, target=None):
    headers = {"x-amz-target": target} if target else {"content-type": "application/x-www-form-urlencoded"}
    request = httpx.Request("POST", "http://127.0.0.1/", headers=headers)
    return exchange("$AWS/", request, body.encode(), httpx.Response(200), answer.encode(), None)


@pytest.mark.parametrize(
    ("body", "target", "answer", "certain"),
    [
        ("Action=RunInstances", None, "<r><requestId>#</requestId><instanceId>i-#</instanceId></r>", [True]),
        ("Action=CreateTopic", None, "<r><RequestId>#</RequestId><TopicArn>arn:news</TopicArn></r>", []),
        ("{}", "AmazonSQS.SendMessage", '{"MessageId": "m-#"}', [True]),
        ("{}", "TrentService.CreateKey", '{"KeyMetadata": {"KeyId": "k-#"}}', [True]),
        ("Action=CreateSnapshot&VolumeId=v-1", None, "<r><volumeId>v-1</volumeId></r>", [False]),
        ("{}", "DynamoDB_20120810.PutItem", "{}", []),
        ("Action=CreateTags", None, "<r/>", []),
    ],
)
def test_a_second_call_is_a_create_if_its_answer_names_something_new(body, target, answer, certain):
    first, second = (call(body, answer.replace("#", number), target) for number in "12")

    assert [repeat.certain for repeat in repeats([first], [first, second])] == certain


def test_actions_at_one_path_are_told_apart():
    calls = [call("Action=RunInstances", ""), call("{}", "", "AmazonSQS.CreateQueue"), call("{}", "", "Dynamo.Scan")]
    assert [one.endpoint for one in calls if not reads(one)] == ["$AWS/ (RunInstances)", "$AWS/ (CreateQueue)"]


@pytest.mark.parametrize(
    ("service", "action", "arguments"),
    [("sns", "create_topic", {"Name": "news"}), ("sqs", "create_queue", {"QueueName": "jobs"})],
)
def test_botocore_can_read_the_answer_to_a_late_write(cloud, service, action, arguments):
    with proxying(["API_URL"], {"API_URL": cloud.url}, 10) as proxy:
        proxy.recording = Recording("late")
        client = botocore.session.Session().create_client(
            service,
            "eu-west-1",
            endpoint_url=proxy.variables["API_URL"],
            aws_access_key_id="test",
            aws_secret_access_key="test",
            config=Config(retries={"total_max_attempts": 1}, proxies={}, defaults_mode="legacy"),
        )
        with pytest.raises(ClientError, match="504"):
            getattr(client, action)(**arguments)
        proxy.recording.settle(last=True)

    assert len(cloud.servers) == 1
