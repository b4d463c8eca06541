<?xml version="1.0"?>
<!-- A seven-joint arm with a parallel gripper. At zero it points straight up, with its fingers shut. -->
<robot name="arm">
  <material name="light"><color rgba="0.85 0.86 0.88 1"/></material>
  <material name="accent"><color rgba="0.93 0.45 0.13 1"/></material>
  <material name="dark"><color rgba="0.25 0.27 0.3 1"/></material>

  <link name="base">
    <inertial>
      <origin xyz="0 0 0.04"/>
      <mass value="4"/>
      <inertia ixx="0.0107" iyy="0.0107" izz="0.0171" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.04"/>
      <geometry><cylinder radius="0.08" length="0.08"/></geometry>
      <material name="dark"/>
    </collision>
  </link>

  <joint name="turn" type="revolute">
    <parent link="base"/>
    <child link="turret"/>
    <origin xyz="0 0 0.08"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="80" velocity="3"/>
  </joint>
  <link name="turret">
    <inertial>
      <origin xyz="0 0 0.08"/>
      <mass value="2.5"/>
      <inertia ixx="0.00785" iyy="0.00785" izz="0.00504" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.08"/>
      <geometry><cylinder radius="0.055" length="0.16"/></geometry>
      <material name="light"/>
    </collision>
  </link>

  <joint name="shoulder" type="revolute">
    <parent link="turret"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0.16"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="80" velocity="3"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.065"/>
      <mass value="2"/>
      <inertia ixx="0.00588" iyy="0.00588" izz="0.00213" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.065"/>
      <geometry><box size="0.08 0.08 0.17"/></geometry>
      <material name="accent"/>
    </collision>
  </link>

  <joint name="swivel" type="revolute">
    <parent link="upper_arm"/>
    <child link="upper_cuff"/>
    <origin xyz="0 0 0.15"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="50" velocity="3"/>
  </joint>
  <link name="upper_cuff">
    <inertial>
      <origin xyz="0 0 0.085"/>
      <mass value="1.5"/>
      <inertia ixx="0.00441" iyy="0.00441" izz="0.0016" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.085"/>
      <geometry><cylinder radius="0.04" length="0.17"/></geometry>
      <material name="light"/>
    </collision>
  </link>

  <joint name="elbow" type="revolute">
    <parent link="upper_cuff"/>
    <child link="forearm"/>
    <origin xyz="0 0 0.17"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.4" upper="2.4" effort="50" velocity="3"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 0.0675"/>
      <mass value="1.2"/>
      <inertia ixx="0.00311" iyy="0.00311" izz="0.000769" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.0675"/>
      <geometry><box size="0.062 0.062 0.165"/></geometry>
      <material name="accent"/>
    </collision>
  </link>

  <joint name="twist" type="revolute">
    <parent link="forearm"/>
    <child link="forearm_cuff"/>
    <origin xyz="0 0 0.15"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="15" velocity="4"/>
  </joint>
  <link name="forearm_cuff">
    <inertial>
      <origin xyz="0 0 0.075"/>
      <mass value="0.8"/>
      <inertia ixx="0.00174" iyy="0.00174" izz="0.00048" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.075"/>
      <geometry><cylinder radius="0.03" length="0.15"/></geometry>
      <material name="light"/>
    </collision>
  </link>

  <joint name="wrist" type="revolute">
    <parent link="forearm_cuff"/>
    <child link="wrist_link"/>
    <origin xyz="0 0 0.15"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="15" velocity="4"/>
  </joint>
  <link name="wrist_link">
    <inertial>
      <origin xyz="0 0 0.035"/>
      <mass value="0.5"/>
      <inertia ixx="0.000434" iyy="0.000434" izz="0.000192" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.035"/>
      <geometry><box size="0.048 0.048 0.09"/></geometry>
      <material name="accent"/>
    </collision>
  </link>

  <joint name="roll" type="revolute">
    <parent link="wrist_link"/>
    <child link="hand"/>
    <origin xyz="0 0 0.08"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="10" velocity="4"/>
  </joint>
  <link name="hand">
    <inertial>
      <origin xyz="0 0 0.015"/>
      <mass value="0.5"/>
      <inertia ixx="0.000637" iyy="0.000142" izz="0.000704" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.015"/>
      <geometry><box size="0.05 0.12 0.03"/></geometry>
      <material name="dark"/>
    </collision>
  </link>

  <joint name="grip" type="prismatic">
    <parent link="hand"/>
    <child link="left_finger"/>
    <origin xyz="0 0.005 0.03"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="0.045" effort="40" velocity="0.2"/>
  </joint>
  <link name="left_finger">
    <inertial>
      <origin xyz="0 0 0.04"/>
      <mass value="0.05"/>
      <inertia ixx="2.71e-05" iyy="3.71e-05" izz="1.08e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.04"/>
      <geometry><box size="0.05 0.01 0.08"/></geometry>
      <material name="light"/>
    </collision>
  </link>

  <joint name="grip_mirror" type="prismatic">
    <parent link="hand"/>
    <child link="right_finger"/>
    <origin xyz="0 -0.005 0.03"/>
    <axis xyz="0 -1 0"/>
    <limit lower="0" upper="0.045" effort="40" velocity="0.2"/>
    <mimic joint="grip"/>
  </joint>
  <link name="right_finger">
    <inertial>
      <origin xyz="0 0 0.04"/>
      <mass value="0.05"/>
      <inertia ixx="2.71e-05" iyy="3.71e-05" izz="1.08e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.04"/>
      <geometry><box size="0.05 0.01 0.08"/></geometry>
      <material name="light"/>
    </collision>
  </link>

  <!-- The point between the fingertips. -->
  <joint name="tip_mount" type="fixed">
    <parent link="hand"/>
    <child link="tip"/>
    <origin xyz="0 0 0.11"/>
  </joint>
  <link name="tip"/>
</robot>
